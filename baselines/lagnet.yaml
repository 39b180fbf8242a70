trainer:
  max_steps: 1000
  batch_size: 96
  learning_rate: 0.003
  weight_decay: 0.1
  validate_every: 25
  patience: 10
