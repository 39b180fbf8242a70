# Every sensor enters one recurrent node; a linear layer maps its last state to the horizon.
model:
  units: 96
  layers: 1
  dropout: 0.1
trainer:
  max_steps: 2000
  learning_rate: 3.0e-3
