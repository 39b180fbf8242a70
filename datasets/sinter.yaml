# Three weeks of a sinter strand with 42 sensors.
plant: sinter
physics: stgraph.simulate.sinter:SinterStrand
simulator: {rows: 6000, instruments: basic}
