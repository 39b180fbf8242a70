defaults: [parts/promix, _self_]
title: ProMix-DGNet against its baselines
claim: ProMix-DGNet has a lower error than statistical, deep and graph baselines, with TGGC the closest.
variants:
  promix: {model: promix}
  promix-as-published: {model: promix, overrides: ["promix.departures=[]"]}
  last: {model: last}
  ha: {model: ha}
  hi: {model: hi}
  ridge: {model: ridge}
  mlp: {model: mlp}
  lstm: {model: lstm}
  dlinear: {model: dlinear}
  transformer: {model: transformer}
  itransformer: {model: itransformer}
  agcrn: {model: agcrn}
  dgcrn: {model: dgcrn}
  gwnet: {model: gwnet}
  dst-sgnn: {model: dst-sgnn}
  tggc: {model: tggc}
