defaults: [parts/furnace, _self_]
title: Fuzzy regimes on and off
claim: Weighting training by fuzzy C-means memberships improves NARX, RNN, LSTM and GRU forecasts of a blast furnace.
reference: lstm
variants:
  narx: {model: narx}
  narx-weights: {model: narx, overrides: [trainer.regimes=weights], against: narx}
  narx-heads: {model: narx, overrides: [trainer.regimes=heads], against: narx}
  rnn: {model: rnn}
  rnn-weights: {model: rnn, overrides: [trainer.regimes=weights], against: rnn}
  rnn-heads: {model: rnn, overrides: [trainer.regimes=heads], against: rnn}
  lstm: {model: lstm}
  lstm-weights: {model: lstm, overrides: [trainer.regimes=weights]}
  lstm-heads: {model: lstm, overrides: [trainer.regimes=heads]}
  gru: {model: gru}
  gru-weights: {model: gru, overrides: [trainer.regimes=weights], against: gru}
  gru-heads: {model: gru, overrides: [trainer.regimes=heads], against: gru}
sizes:
  paper:  # ten minutes ahead, for 50 passes over the training rows
    plant: blast-furnace
    simulation: [plant.step=10min, plant.horizon=1]
    seeds: 5
    overrides: [trainer.max_steps=28650, trainer.validate_every=573, trainer.patience=50, trainer.learning_rate=1e-3,
      trainer.loss=mse]
