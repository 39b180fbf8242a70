"""The tank under an operator, whose reactions make its history misleading."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tests.plants import LEVEL_GAIN

STEP_RESPONSE = LEVEL_GAIN * (1 - 0.5 ** np.arange(-1, 11).clip(0))


def steered_history(rows=3000, seed=0):
    """A leak that no gauge shows lowers the level, and the operator opens the valve. `leak` is for tests alone."""
    rng = np.random.default_rng(seed)
    leak, noise = lfilter([1], [1, -0.97], rng.normal(0, 0.6, rows)), rng.normal(0, 0.2, rows)
    valve, filled = np.zeros(rows), np.zeros(rows)
    for row in range(2, rows):
        reading = filled[row - 1] - leak[row - 1] + noise[row - 1]
        valve[row] = valve[row - 1] + (rng.random() < 0.5) * (rng.normal(0, 0.3) - 0.15 * reading)
        filled[row] = (filled[row - 1] + LEVEL_GAIN * valve[row - 2]) / 2
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-03-01", periods=rows, freq="1min"),
            "valve": 50 + valve,
            "inlet_temp": rng.normal(80, 1, rows),
            "level": 100 + filled - leak + noise,
            "outlet_temp": rng.normal(60, 1, rows),
            "leak": leak,
        }
    )


def true_level(history, valve):
    """The expected level after the last row of either tank's history, under these further settings."""
    settings = np.append(history["valve"], valve) - 50
    leak = history["leak"].iloc[-1] * 0.97 ** np.arange(1, len(valve) + 1) if "leak" in history else 0
    return 100 + lfilter([0, 0, LEVEL_GAIN / 2], [1, -0.5], settings)[len(history) :] - leak
