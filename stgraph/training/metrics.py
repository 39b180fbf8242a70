"""Scores of forecasts, all shaped (origin, horizon, target), with NaN where nothing was measured."""

import warnings
from typing import cast

import numpy as np

from stgraph.data.recording import Table

Axes = int | tuple[int, ...] | None


def mean(values: Table, axis: Axes = None) -> Table:
    """The mean of what is there; NaN where nothing is."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return cast(Table, np.nanmean(values, axis=axis, dtype=np.float64))


def ratio(above: Table, below: Table) -> Table:
    """NaN where `below` is zero."""
    return above / np.where(below > 0, below, np.nan)


def relative_errors(forecast: Table, actual: Table, last: Table) -> Table:
    """Absolute errors, each over its target's MAE when the last value is repeated."""
    return ratio(abs(forecast - actual), mean(abs(last - actual), (0, 1)))


def relative_mae(forecast: Table, actual: Table, last: Table) -> float:
    """Each target's MAE over that of repeating its last value, averaged over the targets that moved."""
    score = float(mean(mean(relative_errors(forecast, actual, last), (0, 1))))
    return 1.0 if np.isnan(score) else score


def scores(forecast: Table, actual: Table, last: Table) -> dict[str, float]:
    """MAE, RMSE, MAPE and WAPE pool the targets in plant units; R² and relative MAE weigh them equally."""
    error = abs(forecast - actual)
    unexplained = ratio(mean(error**2, (0, 1)), mean((actual - mean(actual, (0, 1))) ** 2, (0, 1)))
    return {
        "mae": float(mean(error)),
        "rmse": float(np.sqrt(mean(error**2))),
        "mape": float(100 * mean(ratio(error, abs(actual)))),
        "wape": float(100 * ratio(mean(error), mean(abs(actual)))),
        "r2": float(1 - mean(unexplained)),
        "relative_mae": relative_mae(forecast, actual, last),
    }
