# @package _global_
# The small size of the studies on a blast furnace.
defaults: [sized, _self_]
sizes:
  small:
    plant: blast-furnace
    simulation: []
    seeds: 3
    overrides: [trainer.max_steps=500, trainer.validation_windows=256, trainer.patience=4, model.units=32]
