# Two years of an electricity transformer's loads and oil temperature, hourly.
plant: etth1
source:
  address: https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/
  licence: CC BY-ND 4.0
  credit: >-
    Zhou et al., Informer, AAAI 2021.
  files:
    ETTh1.csv: f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066
