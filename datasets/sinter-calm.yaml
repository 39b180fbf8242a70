# A steady sinter strand with 183 sensors.
plant: sinter-calm
physics: stgraph.simulate.sinter:SinterStrand
simulator: {rows: 6000, instruments: full, disturbance: 0.8, activity: 0.7}
