# What `stgraph benchmark` compares unless it is told otherwise.
models: [last, ha, hi, ridge, lightgbm, lstm, gru, agcrn, gwnet, promix, lagnet, auto]
