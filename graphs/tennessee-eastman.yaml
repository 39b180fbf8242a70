# The Tennessee Eastman process. Its valves are moved by controllers, so none is known in advance.
name: tennessee-eastman
step: 3min
window: 10
horizon: 5
stages:
  feeds: [feed_*, valve_a, valve_d, valve_e, valve_ac]
  reactor: [reactor_*, valve_reactor_cooling]
  separator: [separator_*, valve_separator, valve_condenser_cooling]
  recycle: [recycle_flow, compressor_work, purge_*, valve_recycle, valve_purge]
  stripper: [stripper_*, valve_product, valve_steam]
  analysers: [inlet_*, vent_*, product_*]
targets: [reactor_*, separator_*, stripper_*]
edges:
  - {chain: [feeds, reactor, separator, stripper], lag: 3min}
  - {chain: [separator, recycle, reactor], lag: 3min}
  - {from: [feed_*, recycle_flow], to: inlet_*, lag: 6min}
  - {from: separator_*, to: vent_*, lag: 6min}
  - {from: stripper_*, to: product_*, lag: 15min}
data:
  header: 0
  interval: 3min
  runs: files
  names: [
    # XMEAS 1 to 22
    feed_a, feed_d, feed_e, feed_ac, recycle_flow, reactor_feed, reactor_pressure, reactor_level, reactor_temp,
    purge_flow, separator_temp, separator_level, separator_pressure, separator_underflow, stripper_level,
    stripper_pressure, stripper_underflow, stripper_temp, stripper_steam, compressor_work, reactor_water_temp,
    separator_water_temp,
    # XMEAS 23 to 41: the analyses of the reactor's feed, the purge and the product
    inlet_a, inlet_b, inlet_c, inlet_d, inlet_e, inlet_f,
    vent_a, vent_b, vent_c, vent_d, vent_e, vent_f, vent_g, vent_h,
    product_d, product_e, product_f, product_g, product_h,
    # XMV 1 to 11
    valve_d, valve_e, valve_a, valve_ac, valve_recycle, valve_purge, valve_separator, valve_product, valve_steam,
    valve_reactor_cooling, valve_condenser_cooling]
