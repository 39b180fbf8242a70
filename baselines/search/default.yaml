# What `stgraph tune` varies unless it is given a space.

# For every model that learns by gradient descent.
descent:
  trainer.learning_rate: tag(log, interval(3e-4, 1e-2))
  trainer.weight_decay: tag(log, interval(1e-3, 0.5))

# A model's settings of these names are tried at half, once and twice their value.
widths: [units, channels, width, hidden, context_width]

# And those of these names, over these ranges.
settings:
  dropout: interval(0, 0.4)

models:
  ridge:  # it chooses its own penalty
    trainer.noise: interval(0, 0.3)
    trainer.keep_sensors: 0, 2, 4, 8, 16, null
  lightgbm:
    learning_rate: tag(log, interval(0.03, 0.2))
    leaves: tag(log, int(interval(4, 63)))
    min_leaf: tag(log, int(interval(10, 200)))
    feature_share: interval(0.15, 0.8)
    sensors: 5, 10, 20
  lagnet:
    routes: 4, 8, 12
    half_life: tag(log, interval(0.25, 4))
  gnar:
    hops: 2, 4, 8, 12
  dlinear:
    trend_span: 5, 13, 25
  narx:
    delays: 3, 6, 12, 24
  promix:
    top_k: 5, 10, 20
    expansion: 0.25, 0.5, 1
