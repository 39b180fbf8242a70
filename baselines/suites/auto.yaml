# The models that `auto` may blend. The last is left out where no target has edges to share with others.
models: [ridge, lightgbm, lagnet, gnar]
# The shares of the others, where validation rows cannot tell them apart.
trust: [1, 4, 10]
