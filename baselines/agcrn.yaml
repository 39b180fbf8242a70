# Bai et al., "Adaptive Graph Convolutional Recurrent Network for Traffic Forecasting", NeurIPS 2020.
model:
  layers: 2
  units: 64
  embedding: 10
  order: 2
trainer:
  max_steps: 420
  learning_rate: 3.0e-3
  validation_windows: 256
