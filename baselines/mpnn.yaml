trainer:
  max_steps: 800
  batch_size: 32
  learning_rate: 0.005
  weight_decay: 0.1
  validate_every: 50
  validation_windows: 160
  patience: 5
