"""Tanks side by side, each with two valves. An operator steers the first tank's level with its first valve."""

import numpy as np
import pandas as pd

from tests.plants import plant_from

GAINS, INERTIA = (2.0, -1.0), 0.5


def tanks(count):
    """Controls are listed apart from the levels, and nothing says which goes with which."""
    stages = "{valves: ['valve*'], tanks: ['level*']}"
    roles = "targets: ['level*'], controls: ['valve*']"
    return plant_from(f"{{name: tanks{count}, step: 1min, window: 4, horizon: 2, stages: {stages}, {roles}}}")


def tanks_history(count, rows):
    rng = np.random.RandomState(0)  # whose numbers never change between versions of NumPy
    valves, levels = rng.normal(size=(rows, count, 2)), rng.normal(0, 0.3, (rows, count))
    for row in range(1, rows):
        valves[row, 0, 0] -= 0.4 * levels[row - 1, 0]
        levels[row] += INERTIA * levels[row - 1] + valves[row] @ GAINS
    columns = {f"valve{n:02}{side}": valves[:, n, place] for n in range(count) for place, side in enumerate("ab")}
    columns |= {f"level{n:02}": levels[:, n] for n in range(count)}
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=rows, freq="1min"), **columns})
