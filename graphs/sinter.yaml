# A 72 m sinter strand with 18 wind boxes.
name: sinter
step: 5min
window: 12
horizon: 12
stages:
  proportioning: [feed_rate, coke_ratio, ore_flow, coke_flow, ore_moisture]
  mixing: [water_valve, water_flow, moisture, hopper_level]
  ignition: [gas_valve, gas_flow, ignition_temp, bed_height]
  strand: [strand_speed, wb*_temp, btp]
  suction: [fan_speed, wb*_pressure]
  exhaust: [exhaust_*]
  lab: [feo]
targets: [moisture, ignition_temp, wb13_temp, wb14_temp, wb15_temp, wb16_temp, wb17_temp, wb18_temp, btp,
          wb*_pressure, exhaust_*, feo]
controls: [feed_rate, coke_ratio, water_valve, gas_valve, strand_speed, fan_speed]
broadcast: [feed_rate, strand_speed, fan_speed]
edges:
  - {from: feed_rate, to: [ore_flow, coke_flow], lag: 0, sign: positive}
  - {from: coke_ratio, to: coke_flow, lag: 0, sign: positive}
  - {from: [ore_flow, ore_moisture], to: moisture, lag: 5min}
  - {from: ore_flow, to: hopper_level, lag: 15min, sign: positive}
  - {chain: [water_valve, water_flow, moisture], lag: 1min, sign: positive}
  - {chain: [gas_valve, gas_flow, ignition_temp], lag: 1min, sign: positive}
  - {from: moisture, to: [ignition_temp, wb01_temp], lag: 10min}
  - {from: coke_flow, to: [wb01_temp, exhaust_o2, exhaust_co], lag: 15min}
  - {from: [ignition_temp, bed_height], to: wb01_temp, distance: 2m, speed: strand_speed}
  - {chain: [wb*_temp], distance: 4m, speed: strand_speed}
  - {from: &hot [wb13_temp, wb14_temp, wb15_temp, wb16_temp, wb17_temp, wb18_temp], to: [btp, exhaust_temp], lag: 1min}
  - {from: [strand_speed, fan_speed], to: *hot, lag: 5min}
  - {from: strand_speed, to: btp, lag: 5min, sign: positive}
  - {from: strand_speed, to: [hopper_level, ignition_temp], lag: 1min, sign: negative}
  - {from: fan_speed, to: wb*_pressure, lag: 0, sign: negative}
  - {from: fan_speed, to: exhaust_flow, lag: 0, sign: positive}
  - {from: wb18_temp, to: feo, lag: 30min}
sensors:
  feed_rate: {unit: t/h, range: [450, 750], max_change: 40}
  coke_ratio: {unit: "%", range: [3.4, 4.6], max_change: 0.2}
  water_valve: {unit: "%", range: [15, 85], max_change: 10}
  gas_valve: {unit: "%", range: [40, 75], max_change: 5}
  strand_speed: {unit: m/min, range: [1.6, 2.4], max_change: 0.1}
  fan_speed: {unit: rpm, range: [820, 980], max_change: 30}
  "*_temp": {unit: °C}
  "*_pressure": {unit: kPa}
  "*moisture": {unit: "%", valid: [0, 15]}
  ore_flow: {unit: t/h}
  coke_flow: {unit: t/h}
  water_flow: {unit: t/h}
  gas_flow: {unit: m³/h}
  hopper_level: {unit: "%"}
  bed_height: {unit: mm}
  btp: {unit: m}
  exhaust_flow: {unit: m³/s}
  exhaust_o2: {unit: "%"}
  exhaust_co: {unit: ppm}
  feo: {unit: "%", delay: 40min, held: true}
