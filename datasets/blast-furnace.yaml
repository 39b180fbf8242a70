# Half a year of a blast furnace at ten minutes, with 27 sensors.
plant: blast-furnace
physics: stgraph.simulate.furnace:BlastFurnace
simulator: {rows: 26208, instruments: basic}
