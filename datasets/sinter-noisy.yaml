# A restless sinter strand with 221 sensors, among them large, noisy return-air flows and CO at every wind box.
plant: sinter-noisy
physics: stgraph.simulate.sinter:SinterStrand
simulator: {rows: 6000, instruments: dense, disturbance: 1.3, noise: 1.5, activity: 1.5}
