# Zhang et al., ProMix-DGNet, Sensors 2026, doi 10.3390/s26061953. docs/methods.md explains the network.
model:
  blocks: 4
  channels: 32
  skip_channels: 256
  end_channels: 512
  hops: 2
  rank: 16
  dynamic_graph: rbf
  dynamic_channels: 16
  top_k: 10
  mixer: nodes
  expansion: 0.5
  plan_encoder: bilstm
  dropout: 0.1
  departures: [strided, last_value, levels, identity, linear_path, gates]  # promix.departures=[] gives the paper's form
trainer:
  max_steps: 1100
  trend_weight: 0.2
  validation_windows: 256
