defaults: [parts/furnace, _self_]
title: Simulated scenarios in the training mix
claim: Scenarios from low-discrepancy points, up to 30% of training, make a model more accurate than random ones or none.
reference: none
variants:
  none: {model: lstm-dnn}
  sobol: {model: lstm-dnn, overrides: [trainer.scenario_share=0.3]}
  random: {model: lstm-dnn, overrides: [trainer.scenario_share=0.3, trainer.scenario_sampler=random]}
sizes:
  paper:
    plant: blast-furnace
    simulation: []
    seeds: 5
    overrides: [trainer.max_steps=20000, trainer.validate_every=200, trainer.loss=mse, trainer.scenarios=64]
