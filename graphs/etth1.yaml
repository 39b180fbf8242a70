# An electricity transformer: useful and useless load at high, middle and low level, and the oil temperature.
name: etth1
step: 1h
window: 96
horizon: 24
stages:
  loads: [HUFL, HULL, MUFL, MULL, LUFL, LULL]
  oil: [OT]
targets: [loads, oil]
edges:
  - {from: loads, to: OT, lag: unknown}
