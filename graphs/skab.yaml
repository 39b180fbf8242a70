# A pump that circulates water round a closed loop. The files' `anomaly` and `changepoint` labels are not sensors.
name: skab
step: 1s
window: 60
horizon: 10
stages:
  motor: [Voltage, Current, Temperature]
  pump: [Accelerometer*]
  loop: [Pressure, Volume Flow RateRMS, Thermocouple]
targets: [Current, Temperature, pump, loop]
edges:
  - {chain: [motor, pump, loop], lag: unknown}
sensors:
  Voltage: {unit: V}
  Current: {unit: A}
  Temperature: {unit: °C}
  Thermocouple: {unit: °C}
  Pressure: {unit: bar}
  Volume Flow RateRMS: {unit: l/min}
