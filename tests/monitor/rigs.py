"""A pipe with known causes and redundant gauges, to be spoiled and monitored."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import stgraph
from tests.plants import plant_from

PIPE = """
name: pipe
step: 1min
window: 8
horizon: 3
stages:
  supply: [heater, inlet]
  wall: [wall*]
  exit: [outlet]
  yard: [ambient]
targets: [outlet]
controls: [heater]
edges:
  - {from: supply, to: wall, lag: 1min}
  - {from: wall, to: outlet, lag: 3min}
"""


def pipe_history(rows=500, seed=1, inlet_shift=0.0, heater_shift=0.0, outlet_gain=1.0):
    """The shifts are real: they reach the walls a row later, and the outlet three rows after that."""
    rng = np.random.default_rng(seed)
    heater = rng.uniform(-1, 1, rows)[np.cumsum(rng.random(rows) < 0.05)] + heater_shift
    inlet, ambient = lfilter([0.4], [1, -0.9], rng.normal(size=(2, rows)))
    inlet = inlet + inlet_shift
    wall = lfilter([0, 0.5], [1, -0.5], inlet + heater)
    states = {"inlet": 20 + inlet, **{f"wall{n}": 50 + n + wall for n in (1, 2, 3)}}
    states |= {"outlet": 40 + outlet_gain * lfilter([0, 0, 0, 1], [1], wall), "ambient": 10 + ambient}
    noisy = {name: state + rng.normal(0, 0.05, rows) for name, state in states.items()}
    times = pd.date_range("2024-03-01", periods=rows, freq="1min") + pd.Timedelta(days=10 * seed)
    return pd.DataFrame({"time": times, "heater": 5 + heater, **noisy})


@cache
def pipe_model(more=""):
    return stgraph.train(plant_from(PIPE + more), pipe_history(2000, seed=0), "last")


def of(watched, sensor):
    return watched.readings[watched.readings["sensor"] == sensor].reset_index(drop=True)


def from_row(start, size, rows=500):
    return size * (np.arange(rows) >= start)
