# The whole window, flattened, through two dense layers.
model:
  units: 256
  layers: 2
  dropout: 0.1
trainer:
  max_steps: 1500
  learning_rate: 1.0e-3
