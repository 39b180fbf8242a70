# Sixty runs of a tube extrusion line, with 23 sensors.
plant: extrusion
physics: stgraph.simulate.extrusion:ExtrusionLine
simulator: {runs: 60, instruments: basic}
