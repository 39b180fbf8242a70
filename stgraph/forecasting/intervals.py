"""Conformal intervals by sensor and step, which widen and narrow as errors become known."""

import warnings

import numpy as np

from stgraph.data.recording import Recording, Rows, Table
from stgraph.data.windows import steps_ahead

LEVELS = np.linspace(0.01, 0.99, 99)
ADAPTATION_RATE = 0.1
MAX_LOG_FACTOR = 5.0
WARM_UP = 1000  # earlier origins replayed so that the first interval has already adapted


def error_quantiles(errors: Table, fallback: Table) -> Table:
    """Quantiles (level, horizon, target) of absolute validation errors; `fallback` per target where there are none."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        quantiles = np.nanquantile(abs(errors), LEVELS, axis=0, method="higher")
        # A radius of zero could never grow by a factor.
        quantiles = np.maximum(quantiles, 0.05 * np.nanmean(abs(errors), axis=0))
        widest = np.nanmax(quantiles, axis=1, keepdims=True)
    quantiles = np.where(np.isnan(quantiles), widest, quantiles)
    return np.where(np.isnan(quantiles), fallback, np.maximum(quantiles, 1e-3 * fallback))


def radii(quantiles: Table, level: float, recording: Recording, origins: Rows, errors: Table) -> Table:
    """Half-widths (origin, horizon, target). `errors` are NaN where they must not count.

    Each radius starts at its validation quantile. A miss multiplies it and a hit shrinks it, in the proportion that
    balances at `level`, from the row at which that measurement became known.
    """
    plant = recording.plant
    steps, targets = steps_ahead(plant), plant.indices(plant.targets)
    start = np.apply_along_axis(lambda column: np.interp(level, LEVELS, column), 0, quantiles)
    rate = ADAPTATION_RATE / np.sqrt(steps.clip(1))

    rows = np.arange(origins[0], origins[-1] + 1)
    span = slice(rows[0], rows[-1] + 1)
    newest = np.where(np.isnan(recording.values[span, targets]), -1, rows[:, None] - recording.age[span, targets])
    newest = np.maximum.accumulate(newest, axis=0)
    arrived = np.where(np.diff(newest, axis=0, prepend=-1) > 0, newest, -1)

    # The extra, last place stands for "no forecast from that row".
    place = np.full(len(recording) + 1, len(origins))
    place[origins] = np.arange(len(origins))
    surprise = np.zeros((len(origins) + 1, *start.shape))
    radius = np.empty_like(surprise[:-1])
    outputs, sizes = tuple(np.indices(start.shape)), abs(errors)
    factor = np.zeros_like(start)
    for row, sampled in zip(rows, arrived, strict=True):
        made_at = place[np.maximum(sampled - steps, -1).clip(max=row)]
        factor = (factor + rate * surprise[(made_at, *outputs)]).clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)
        if (here := place[row]) < len(origins):
            radius[here] = start * np.exp(factor)
            surprise[here] = np.where(np.isnan(sizes[here]), 0, (sizes[here] > radius[here]) - (1 - level))
    return radius
