defaults: [parts/furnace, _self_]
title: LSTM-DNN against GRU, CNN and DNN under noise
claim: An LSTM with two dense layers errs 7 to 15% less than the others; noise adds 8 to 9% to its RMSE, and over 20% to a DNN's.
reference: lstm-dnn
stress: true
variants:
  lstm-dnn: {model: lstm-dnn}
  gru: {model: gru}
  cnn: {model: cnn}
  dnn: {model: mlp}
  with-noise: {model: lstm-dnn, overrides: [trainer.noise=0.05]}
sizes:
  paper:  # the published widths, trained until they stop improving
    plant: blast-furnace
    simulation: [simulator.rows=105000]
    seeds: 5
    overrides: [trainer.max_steps=20000, trainer.validate_every=200, trainer.loss=mse]
