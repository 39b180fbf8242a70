"""A line that runs several grades, with a known truth."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

OFFSETS = {"red": 0.0, "green": 5.0, "blue": 1.0, "grey": -3.0}
NOISE = 0.1


def graded(**changes):
    spans = {"name": "line", "step": "1min", "window": 6, "horizon": 3}
    return (
        spans
        | {"stages": {"line": ["grade", "valve", "y"]}, "targets": ["y"], "controls": ["grade", "valve"]}
        | changes
    )


def graded_history(rows=900, gains=None, offsets=OFFSETS, pole=0.0, seed=0):
    """`y` settles at its grade's offset, plus the valve's distance from 50 times its gain, which is 1 by default."""
    rng = np.random.default_rng(seed)
    grade = pd.Series(rng.choice(list(offsets), rows)[np.cumsum(rng.random(rows) < 0.12)])
    valve = rng.uniform(-2, 2, rows)[np.cumsum(rng.random(rows) < 0.15)]
    settled = grade.map(offsets) + valve * (grade.map(gains) if gains else 1)
    y = lfilter([0, 1 - pole], [1, -pole], settled) + rng.normal(0, NOISE, rows)
    time = pd.date_range("2024-03-01", periods=rows, freq="1min")
    return pd.DataFrame({"time": time, "grade": grade, "valve": 50 + valve, "y": y})


def backtest_error(model, history, since, **options):
    table = model.backtest(history, since=history.time.iloc[since], **options)
    return (table.forecast - table.actual).abs().mean()
