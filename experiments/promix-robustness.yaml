defaults: [parts/promix, _self_]
title: ProMix-DGNet under dropout, noise and spikes
claim: With a quarter of the inputs lost, under mild noise and after spikes, ProMix-DGNet errs less than TGGC and DST-SGNN.
stress: true
variants:
  promix: {model: promix}
  tggc: {model: tggc}
  dst-sgnn: {model: dst-sgnn}
