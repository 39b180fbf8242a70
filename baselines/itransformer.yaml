# Liu et al., "iTransformer: Inverted Transformers Are Effective for Time Series Forecasting", ICLR 2024.
model:
  layers: 2
  heads: 4
  width: 64
  feedforward: 128
  dropout: 0.1
trainer:
  max_steps: 1500
