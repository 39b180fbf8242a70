defaults: [parts/sized, _self_]
title: Sobol against random search
claim: For the same number of trials, Sobol or Halton points find better settings than random ones.
reference: random
trials: ${sizes.${size}.trials}
variants:
  random: {model: lstm-dnn, search: random}
  sobol: {model: lstm-dnn, search: sobol}
  halton: {model: lstm-dnn, search: halton}
  latin-hypercube: {model: lstm-dnn, search: latin-hypercube}
  untuned: {model: lstm-dnn}
sizes:
  small:
    plant: blast-furnace
    simulation: []
    seeds: 3
    trials: 8
    overrides: [trainer.max_steps=200, trainer.validate_every=100, trainer.validation_windows=256, lstm-dnn.units=24]
  paper:
    plant: blast-furnace
    simulation: []
    seeds: 5
    trials: 64
    overrides: [trainer.max_steps=5000, trainer.loss=mse]
