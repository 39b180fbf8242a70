# The models that `auto` may blend.
models: [ridge, lightgbm, lagnet]
# Their shares where validation rows cannot tell them apart.
trust: [1, 4, 10]
