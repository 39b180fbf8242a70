"""A column whose purity is known in every row, and assayed in some."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import stgraph
from tests.plants import plant_from

COLUMN = """
name: column
step: 1min
window: 12
horizon: 3
stages: {column: [reflux, feed, feed_twin, pressure], lab: [purity]}
targets: [purity]
sensors:
  purity: {unit: "%", delay: 15min, horizon: 0}
  reflux: {unit: t/h}
"""
REFLUX_GAIN, FEED_GAIN, FEED_DEAD_TIME = 0.5, -0.2, 9
NOISE, EVERY, DELAY, TRAINED = 0.1, 10, 15, 900


def column(**changes):
    return plant_from(COLUMN).changed(changes)


def column_history(rows=1500, seed=0):
    """With the true purity. It follows the reflux with a time constant of 5 rows, and the feed after a dead time."""
    rng = np.random.default_rng(seed)
    reflux, feed, pressure = lfilter([1], [1, -0.85], rng.normal(size=(3, rows)))
    kept = np.exp(-1 / 5)
    truth = 90 + REFLUX_GAIN * lfilter([1 - kept], [1, -kept], reflux)
    truth += FEED_GAIN * lfilter([0] * FEED_DEAD_TIME + [1], [1], feed)
    table = {
        "time": pd.date_range("2024-03-01", periods=rows, freq="1min"),
        "reflux": 40 + reflux,
        "feed": 100 + feed,
        "feed_twin": 100 + feed + rng.normal(0, 0.8, rows),
        "pressure": 5 + pressure / 10,
        "purity": np.where(np.arange(rows) % EVERY == 0, truth + rng.normal(0, NOISE, rows), np.nan),
    }
    return pd.DataFrame(table), truth


HISTORY, TRUTH = column_history()


@cache
def column_model():
    return stgraph.train(column(), HISTORY[:TRAINED])


def estimates(history, model=None):
    """From the end of training, by row."""
    found = (model or column_model()).backtest(history, since=HISTORY.time[TRAINED])
    return found.set_index((found.time - HISTORY.time[0]) // pd.Timedelta("1min"))


def error(found, truth=TRUTH):
    return found.forecast - truth[found.index]
