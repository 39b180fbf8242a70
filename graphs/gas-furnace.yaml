# The gas furnace of Box and Jenkins. More gas gives less CO2, three to five readings later.
name: gas-furnace
step: 9s
window: 10
horizon: 5
stages:
  furnace: [InputGasRate, CO2]
targets: [CO2]
controls: [InputGasRate]
edges:
  - {from: InputGasRate, to: CO2, lag: 36s, sign: negative}
data: {interval: 9s}
