# Two causal convolutions along time; a linear layer maps all their steps to the horizon.
model:
  channels: 64
  layers: 2
  kernel: 3
  dropout: 0.1
trainer:
  max_steps: 1500
