# 301 hours of a continuous pulp digester.
plant: kamyr-digester
source:
  address: https://openmv.net/file/
  licence: CC BY-SA 4.0
  credit: >-
    OpenMV.net data sets.
  files:
    kamyr-digester.csv: 20dd24c4dfc131dcfba30e1b2c233318a3216f7688e14925d4f2d8c779ff096d
