# Jin et al., "Towards Expressive Spectral-Temporal Graph Neural Networks for Time Series Forecasting", arXiv 2305.06587.
model:
  blocks: 2
  terms: 4
  alpha: 1.2
  modes: 5
  channels: 60
  attention_channels: 16
  dropout: 0.1
  reconstruction_weight: 1.0
trainer:
  max_steps: 1500
  learning_rate: 3.0e-3
