# The models that `auto` may blend.
models: [ridge, lightgbm, lagnet]
