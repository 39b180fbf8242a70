# The models that `auto` may blend. `var` is left out on a large plant, and `gnar` where no target has edges to share.
models: [ridge, lightgbm, lagnet, var, gnar]
# The shares of the first three, where validation rows cannot tell them apart.
trust: [1, 4, 10]
