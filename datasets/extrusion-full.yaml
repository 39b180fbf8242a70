# Sixty runs of a tube extrusion line, with 232 sensors.
plant: extrusion-full
physics: stgraph.simulate.extrusion:ExtrusionLine
simulator: {runs: 60, instruments: full}
