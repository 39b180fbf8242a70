# PyG Temporal's cell for the temporal graph convolutional network (Zhao et al., 2019).
model:
  units: 32
trainer:
  max_steps: 400
  learning_rate: 5.0e-3
  validation_windows: 256
