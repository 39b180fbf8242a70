defaults: [parts/promix, _self_]
title: ProMix-DGNet's neighbours, rank and expansion
claim: The error moves by about 1% with these settings, and is lowest near rank 16 and at an expansion of 1 or below.
variants:
  promix: {model: promix}  # 10 neighbours, rank 16, expansion 0.5
  top-3: {model: promix, overrides: [promix.top_k=3]}
  top-25: {model: promix, overrides: [promix.top_k=25]}
  rank-4: {model: promix, overrides: [promix.rank=4]}
  rank-64: {model: promix, overrides: [promix.rank=64]}
  expansion-1: {model: promix, overrides: [promix.expansion=1]}
  expansion-4: {model: promix, overrides: [promix.expansion=4]}
