# 296 readings of a gas furnace's feed rate and CO2.
plant: gas-furnace
source:
  address: https://openmv.net/file/
  licence: CC BY-SA 4.0
  credit: >-
    Box and Jenkins, Time Series Analysis, by way of the OpenMV.net data sets.
  files:
    gas-furnace.csv: ce46e11490a11ac254a959d42d5858f66b3c8013a1b667e553b3d890c67e4d43
