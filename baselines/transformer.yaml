# Vaswani et al., "Attention Is All You Need", NeurIPS 2017: its encoder, at a width that suits a plant's history.
model:
  layers: 2
  heads: 4
  width: 64
  feedforward: 128
  dropout: 0.1
trainer:
  max_steps: 1500
