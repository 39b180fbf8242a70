# Wu et al., "Graph WaveNet for Deep Spatial-Temporal Graph Modeling", IJCAI 2019.
model:
  dilations: [1, 2, 1, 2, 1, 2, 1, 2]
  channels: 32
  skip_channels: 256
  end_channels: 512
  hops: 2
  embedding: 10
  dropout: 0.3
trainer:
  max_steps: 680
  validation_windows: 256
