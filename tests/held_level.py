"""A level under PI control, whose valve also sets a flow."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

HELD = """
name: held
step: 1min
window: 8
horizon: 6
stages:
  tank: [valve, flow, level]
targets: [level, flow]
controls: [valve]
"""


def held_level(rows=2000, seed=0, leak=0.0):
    """The valve raises the level with a gain of 1, two rows later. The setpoint steps, and is not logged."""
    rng = np.random.default_rng(seed)
    setpoint = rng.uniform(-1, 1, rows)[np.cumsum(rng.random(rows) < 0.02)]
    load = lfilter([0.15], [1, -0.95], rng.normal(size=rows)) + rng.normal(0, 0.05, rows) - leak
    valve, level, answer, total = np.zeros(rows), np.zeros(rows), 0.0, 0.0
    for row in range(2, rows):
        answer += 0.3 * (valve[row - 2] - answer)
        level[row] = answer + load[row]
        total += (error := setpoint[row] - level[row])
        valve[row] = 0.8 * error + 0.2 * total
    columns = {"valve": 50 + valve, "flow": 20 + 2 * valve + rng.normal(0, 0.1, rows), "level": 100 + level}
    return pd.DataFrame({"time": pd.date_range("2024-03-01", periods=rows, freq="1min"), **columns})
