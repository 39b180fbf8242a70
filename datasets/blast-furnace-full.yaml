# Two months of a blast furnace at ten minutes, with 580 sensors.
plant: blast-furnace-full
physics: stgraph.simulate.furnace:BlastFurnace
simulator: {rows: 8784, instruments: full}
