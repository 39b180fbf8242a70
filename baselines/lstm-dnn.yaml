# An LSTM whose last state passes through two dense layers.
model:
  units: 96
  layers: 1
  dense: [128, 64]
  dropout: 0.1
trainer:
  max_steps: 1500
  learning_rate: 3.0e-3
