# PyG Temporal's LSTM with Chebyshev convolutions (Seo et al., 2018).
model:
  units: 32
  order: 2
trainer:
  max_steps: 400
  learning_rate: 5.0e-3
  validation_windows: 256
