# One model: `auto`, with Chronos-2 as one more member. It needs the extra `chronos`, which downloads the weights.
models: [auto, chronos]
blend: true
