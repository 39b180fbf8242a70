# Zeng et al., "Are Transformers Effective for Time Series Forecasting?", AAAI 2023.
model:
  trend_span: 25
  bare: false
trainer:
  max_steps: 2500
  learning_rate: 5.0e-3
