defaults: [parts/promix, _self_]
title: ProMix-DGNet without each of its parts
claim: The mixer, the dynamic graph and the planned controls each lower the error, and their usual substitutes do no better.
variants:
  promix: {model: promix}
  no-mixer: {model: promix, overrides: [promix.mixer=none]}
  no-dynamic-graph: {model: promix, overrides: [promix.dynamic_graph=none]}
  no-plan: {model: promix, overrides: [promix.plan_encoder=none]}
  channel-mixer: {model: promix, overrides: [promix.mixer=channels]}
  attention-mixer: {model: promix, overrides: [promix.mixer=attention]}
  dot-product-graph: {model: promix, overrides: [promix.dynamic_graph=dot]}
  transformer-plan: {model: promix, overrides: [promix.plan_encoder=transformer]}
