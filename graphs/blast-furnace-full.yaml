# A 9,000 t/d blast furnace with coal injection, and every tuyere, stave and hearth thermocouple.
name: blast-furnace-full
step: 1h
window: 24
horizon: 10
stages:
  burden: [coke_rate, coke_moisture, ore_iron]
  blast: [blast_flow, oxygen, blast_temp_set, blast_temp, steam, blast_humidity]
  raceway: [coal_rate, coal_flow, flame_temp, blast_pressure, production]
  tuyeres: [tuyere*]
  walls: [heat_load, stave*, plate*]
  shaft: [stack*, probe*]
  top: [top_*]
  hearth: [hot_metal_temp, silicon, hearth*]
  tap_holes: [tap*]
targets: [hot_metal_temp, silicon, top_co, top_co2]
controls: [coal_rate, coke_rate, blast_flow, oxygen, blast_temp_set, steam]
broadcast: [coal_rate, blast_flow]
edges:
  - {from: coal_rate, to: coal_flow, lag: 0, sign: positive}
  - {from: blast_temp_set, to: blast_temp, lag: 0, sign: positive}
  - {from: steam, to: blast_humidity, lag: 0, sign: positive}
  - {from: [coal_flow, oxygen, blast_temp, blast_humidity], to: flame_temp, lag: 0}
  - {from: [coal_flow, blast_flow, oxygen], to: [production, blast_pressure, top], lag: 0}
  - {from: heat_load, to: [stave*, plate*], lag: 30min, sign: positive}
  - {from: [coal_rate, coal_flow], to: &metal [hot_metal_temp, silicon], lag: 3h, sign: positive}
  - {from: coke_rate, to: *metal, lag: 7h, sign: positive}
  - {from: [coke_moisture, ore_iron], to: *metal, lag: 7h, sign: negative}
  - {from: coke_rate, to: [production, blast_pressure, top], lag: 6h}
  - {from: [top_co, top_co2, top_temp], to: *metal, lag: 3h}
  - {from: blast_temp, to: *metal, lag: 2h, sign: positive}
  - {from: [blast_humidity, heat_load], to: *metal, lag: 2h, sign: negative}
  - {from: [hot_metal_temp, flame_temp], to: silicon, lag: 1h, sign: positive}
  - {from: hot_metal_temp, to: hearth*, lag: 6h, sign: positive}
  - {from: blast_flow, to: tuyere*_flow, lag: 0, sign: positive}
  - {from: coal_flow, to: tuyere*_coal, lag: 0, sign: positive}
  - {from: flame_temp, to: tuyere*_water, lag: 0, sign: positive}
  - {from: blast_pressure, to: stack*, lag: 0, sign: positive}
  - {from: probe*, to: top_temp, lag: 0, sign: positive}
  - {from: tap_holes, to: hot_metal_temp, lag: 0}
sensors:
  # The costs are made up, and are for a tonne of hot metal.
  coal_rate: {unit: kg/t, range: [120, 220], max_change: 15, cost: 0.12}
  coke_rate: {unit: kg/t, range: [310, 350], max_change: 10, cost: 0.3}
  blast_flow: {unit: Nm³/min, range: [5500, 6500], max_change: 200}
  oxygen: {unit: "%", range: [2.5, 5.5], max_change: 0.5, cost: 0.7}
  blast_temp_set: {unit: °C, range: [1150, 1250], max_change: 20, cost: 0.009}
  steam: {unit: g/Nm³, range: [2, 14], max_change: 3, cost: 0.02}
  "*_temp": {unit: °C}
  tap_holes: {missing: [0], held: true}
  hot_metal_temp: {derived: {latest: [tap*], period: 1h}}
  silicon: {unit: "%", delay: 30min, held: true}
  ore_iron: {unit: "%", held: true}
  coke_moisture: {unit: "%"}
  top_co*: {unit: "%"}
  top_h2: {unit: "%"}
  # These reach the metal sooner than coal can, so their newest readings say more than the hour's means.
  blast_temp: {aggregate: last}
  blast_humidity: {unit: g/Nm³, aggregate: last}
  heat_load: {unit: MW, aggregate: last}
  "*_pressure": {unit: bar}
  coal_flow: {unit: t/h}
  production: {unit: t/h}
