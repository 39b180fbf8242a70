"""A small plant with a known truth, for any test."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from stgraph.plant.description import PlantFile
from stgraph.plant.document import parse_document

TANK = """
name: tank
step: 1min
window: 8
horizon: 6
stages:
  feed: [valve, inlet_temp]
  tank: [level, outlet_temp]
targets: [level, outlet_temp]
controls: [valve]
edges:
  - {from: valve, to: level, lag: 2min, sign: positive}
  - {from: inlet_temp, to: outlet_temp, lag: 5min}
"""
LEVEL_GAIN = 2.0
QUICK = {"trainer.max_steps": 20, "trainer.validate_every": 10}


def plant_from(text):
    return PlantFile.parse(*parse_document(text, "plant.yaml"))


def tank(**changes):
    return plant_from(TANK).changed(changes)


def tank_history(rows=800, seed=0):
    """The level settles at LEVEL_GAIN times the valve, starting 2 rows after it; the outlet follows the inlet by 5."""
    rng = np.random.default_rng(seed)
    valve = rng.uniform(-10, 10, rows)[np.cumsum(rng.random(rows) < 0.06)]
    inlet = lfilter([1], [1, -0.9], rng.normal(size=rows))
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-03-01", periods=rows, freq="1min"),
            "valve": 50 + valve,
            "inlet_temp": 80 + inlet,
            "level": 100 + lfilter([0, 0, LEVEL_GAIN / 2], [1, -0.5], valve) + rng.normal(0, 0.2, rows),
            "outlet_temp": 60 + lfilter([0] * 5 + [0.8], [1], inlet) + rng.normal(0, 0.1, rows),
        }
    )
