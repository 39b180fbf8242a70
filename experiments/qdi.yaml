defaults: [parts/furnace, _self_]
title: A QDI head against a classical head of equal size
claim: A quantum depth-infused head lowers an LSTM's RMSE on hot-metal temperature by 14 to 24%.
reference: classical
variants:
  classical: {model: lstm-qdi, overrides: [lstm-qdi.head=classical]}
  qdi: {model: lstm-qdi}
  lstm: {model: lstm}
sizes:
  small:
    simulation: ["plant.targets=[hot_metal_temp]", plant.horizon=5]
  paper:  # 143 units on 25 of 580 tags, five steps of ten minutes ahead
    plant: blast-furnace-full
    simulation: [simulator.rows=26208, "plant.targets=[hot_metal_temp]", plant.step=10min, plant.horizon=5]
    seeds: 5
    overrides: [model.units=143, trainer.keep_sensors=25, trainer.max_steps=20000, trainer.validate_every=200,
      trainer.loss=mse]
