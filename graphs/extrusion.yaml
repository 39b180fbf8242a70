# A line that extrudes gel-filled tubes round optical fibres, one production run after another.
name: extrusion
step: 1s
window: 64
horizon: 30
stages:
  extruder: [screw_speed, barrel_temp_set, barrel_temp, melt_temp, melt_pressure, motor_current]
  gel: [pump_speed, gel_temp_set, gel_temp, gel_pressure]
  cooling: [hot_diameter, bath_temp_set, bath_temp, tube_temp]
  capstan: [line_speed_set, line_speed, tension_set, tension]
  take_up: [diameter, excess_fibre, winder_speed, drum_length, run_length]
targets: [melt_pressure, gel_pressure, tube_temp, tension, diameter, excess_fibre]
controls: [screw_speed, pump_speed, "*_set"]
broadcast: [line_speed_set]
edges:
  - {chain: [barrel_temp_set, barrel_temp, melt_temp], lag: 20s, sign: positive}
  - {from: screw_speed, to: [melt_temp, melt_pressure, motor_current, hot_diameter], lag: 2s, sign: positive}
  - {from: melt_temp, to: [melt_pressure, motor_current], lag: 0, sign: negative}
  - {from: gel_temp_set, to: gel_temp, lag: 20s, sign: positive}
  - {from: gel_temp, to: gel_pressure, lag: 0, sign: negative}
  - {from: pump_speed, to: [gel_pressure, hot_diameter], lag: 2s, sign: positive}
  - {from: [melt_pressure, gel_pressure], to: hot_diameter, lag: 0}
  - {chain: [bath_temp_set, bath_temp, tube_temp], lag: 3s, sign: positive}
  - {from: line_speed_set, to: line_speed, lag: 2s, sign: positive}
  - {from: line_speed, to: hot_diameter, lag: 0, sign: negative}
  - {from: line_speed, to: [tube_temp, tension, winder_speed, "*_length"], lag: 0}
  - {from: tension_set, to: tension, lag: 0, sign: positive}
  - {from: drum_length, to: winder_speed, lag: 0, sign: negative}
  - {from: melt_temp, to: tube_temp, distance: 20m, speed: line_speed, sign: positive}
  - {from: hot_diameter, to: diameter, distance: 60m, speed: line_speed, sign: positive}
  - {from: [tension, bath_temp], to: excess_fibre, distance: 40m, speed: line_speed, sign: positive}
sensors:
  screw_speed: {unit: rpm, range: [3, 100], max_change: 1}
  pump_speed: {unit: rpm, range: [2, 65], max_change: 1}
  line_speed_set: {unit: m/min, range: [15, 310], max_change: 4}
  barrel_temp_set: {unit: °C, range: [245, 255], max_change: 1}
  gel_temp_set: {unit: °C, range: [38, 42], max_change: 1}
  bath_temp_set: {unit: °C, range: [45, 55], max_change: 1}
  tension_set: {unit: N, range: [5, 6], max_change: 0.1}
  "*_temp": {unit: °C}
  "*_pressure": {unit: bar}
  "*diameter": {unit: mm}
  "*_length": {unit: m}
  line_speed: {unit: m/min}
  winder_speed: {unit: rpm}
  motor_current: {unit: A}
  tension: {unit: N}
  excess_fibre: {unit: "%"}
