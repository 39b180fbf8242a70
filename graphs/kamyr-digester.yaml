# A continuous pulp digester. The publisher has already delayed each tag by the hours at the end of its name.
name: kamyr-digester
step: 1h
window: 6
horizon: 2
stages:
  chips: [Chip*, T-Top-Chips-4, SteamFlow-4]
  liquor: [WhiteFlow-4, AAWhiteSt-4, AA-Wood-4, SulphidityL-4, BlackFlow-2]
  cooking: [Upper-HeatT-3, Lower-HeatT-3, SteamHeatF-3, UCZAA]
  washing: [T-upperExt-2, T-lowerExt-2, WeakLiquorF, WeakWashF]
  blow_line: [BlowFlow, BF-CMratio, Y-Kappa]
targets: [Y-Kappa]
edges:
  - {from: [chips, liquor], to: cooking, lag: unknown}
  - {chain: [cooking, washing, blow_line], lag: unknown}
data: {interval: 1h}
