# A 72 m sinter strand with 24 wind boxes, each with three thermocouples, a pressure and a flow.
name: sinter-calm
step: 5min
window: 12
horizon: 12
stages:
  proportioning: [feed_rate, coke_ratio, ore_flow, coke_flow, ore_moisture]
  bins: [bin*]
  mixing: [water_valve, water_flow, moisture, hopper_level]
  ignition: [gas_valve, gas_flow, ignition_temp, hood*, bed*]
  strand: [strand_speed, wb*_temp, wb*_left, wb*_right, btp]
  suction: [fan_*, wb*_pressure, wb*_flow]
  exhaust: [exhaust_*]
  lab: [feo]
targets: [moisture, ignition_temp, wb*, btp, exhaust_*, feo]
controls: [feed_rate, coke_ratio, water_valve, gas_valve, strand_speed, fan_speed]
broadcast: [feed_rate, strand_speed, fan_speed]
edges:
  - {from: feed_rate, to: [ore_flow, coke_flow, bin*_flow], lag: 0, sign: positive}
  - {from: coke_ratio, to: coke_flow, lag: 0, sign: positive}
  - {from: [ore_flow, ore_moisture], to: moisture, lag: 5min}
  - {from: ore_flow, to: hopper_level, lag: 15min, sign: positive}
  - {chain: [water_valve, water_flow, moisture], lag: 1min, sign: positive}
  - {chain: [gas_valve, gas_flow, ignition_temp], lag: 1min, sign: positive}
  - {from: gas_flow, to: hood*, lag: 1min, sign: positive}
  - {from: bed_height, to: bed0*, lag: 0, sign: positive}
  - {from: moisture, to: [ignition_temp, wb01_temp], lag: 10min}
  - {from: coke_flow, to: [wb01_temp, exhaust_o2, exhaust_co], lag: 15min}
  - {from: [ignition_temp, bed_height], to: wb01_*, distance: 1.5m, speed: strand_speed}
  - {chain: [wb*_temp], distance: 3m, speed: strand_speed}
  - {chain: [wb*_left], distance: 3m, speed: strand_speed}
  - {chain: [wb*_right], distance: 3m, speed: strand_speed}
  - {chain: [wb*_pressure], distance: 3m, speed: strand_speed}
  - {chain: [wb*_flow], distance: 3m, speed: strand_speed}
  - {from: &hot [wb17_temp, wb18_temp, wb19_temp, wb20_temp, wb21_temp, wb22_temp, wb23_temp, wb24_temp],
     to: [btp, exhaust*_temp], lag: 1min}
  - {from: [strand_speed, fan_speed], to: *hot, lag: 5min}
  - {from: strand_speed, to: btp, lag: 5min, sign: positive}
  - {from: strand_speed, to: [hopper_level, ignition_temp], lag: 1min, sign: negative}
  - {from: fan_speed, to: wb*_pressure, lag: 0, sign: negative}
  - {from: fan_speed, to: [exhaust_flow, wb*_flow, fan_bearing*], lag: 0, sign: positive}
  - {from: wb24_temp, to: feo, lag: 30min}
sensors:
  feed_rate: {unit: t/h, range: [450, 750], max_change: 40}
  coke_ratio: {unit: "%", range: [3.4, 4.6], max_change: 0.2}
  water_valve: {unit: "%", range: [15, 85], max_change: 10}
  gas_valve: {unit: "%", range: [40, 75], max_change: 5}
  strand_speed: {unit: m/min, range: [1.6, 2.4], max_change: 0.1}
  fan_speed: {unit: rpm, range: [820, 980], max_change: 30}
  "*_temp": {unit: °C}
  wb*_left: {unit: °C}
  wb*_right: {unit: °C}
  wb*_flow: {unit: m³/s}
  bin*_flow: {unit: t/h}
  "*_pressure": {unit: kPa}
  "*moisture": {unit: "%", valid: [0, 15]}
  ore_flow: {unit: t/h}
  coke_flow: {unit: t/h}
  water_flow: {unit: t/h}
  gas_flow: {unit: m³/h}
  "*_level": {unit: "%"}
  bed*: {unit: mm}
  btp: {unit: m}
  exhaust_flow: {unit: m³/s}
  exhaust_o2: {unit: "%"}
  exhaust_co: {unit: ppm}
  feo: {unit: "%", delay: 40min, held: true}
