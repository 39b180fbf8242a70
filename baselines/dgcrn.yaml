# Li et al., "Dynamic Graph Convolutional Recurrent Network for Traffic Prediction", arXiv 2104.14917.
model:
  units: 64
  embedding: 40
  hops: 2
trainer:
  max_steps: 400
  learning_rate: 3.0e-3
  validation_windows: 256
