# Zheng et al., the dynamic spatio-temporal Stiefel graph neural network, arXiv 2506.00798.
model:
  patch: 16
  rank: 16
  kernels: 2
  trend_span: 5
  hidden: 128
  dropout: 0.1
trainer:
  max_steps: 1500
  learning_rate: 3.0e-3
