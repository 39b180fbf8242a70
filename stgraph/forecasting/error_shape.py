"""The shape of standardised errors, kept as a histogram so that it can be added to and forgotten."""

import numpy as np

from stgraph.arrays import Table
from stgraph.forecasting.distribution import KNOTS

# Bins are even in asinh(z / CORE): linear near zero and logarithmic in the tails. Saved models hold such histograms.
CORE, WIDTH, BINS = 0.2, 0.125, 129
EDGES = (np.arange(BINS + 1) - BINS / 2) * WIDTH
# What is assumed until errors say otherwise: Student's t with 3 degrees of freedom, whose tails fall as a power.
# In closed form, since `scipy.special` would add a tenth of a second to a forecast.
_ANGLES = 2 * np.arctan(0.866 * CORE * np.sinh(EDGES) / 3**0.5)  # at this scale its `typical` error is 1
HEAVY_TAILED = np.diff(_ANGLES + np.sin(_ANGLES))[:, None] / (2 * np.pi)
LEAST_SHARE = 0.1  # of that one's quantiles, so that a biased forecast keeps an interval on both sides


def typical(errors: Table) -> Table:
    """(mean √|e|)² down the first axis: a size that one upset sways less than the mean. NaN if none is known."""
    roots = np.sqrt(abs(errors))
    count = np.isfinite(roots).sum(axis=0)
    return np.divide(np.nansum(roots, axis=0), count, out=np.full(count.shape, np.nan), where=count > 0) ** 2


def histogram(errors: Table, weights: Table) -> Table:
    """Counts (bin, target) of finite errors (..., target). Each is shared between the two nearest bins (linear
    binning), so that rounding in a forecast cannot make a quantile jump."""
    targets = errors.shape[-1]
    place = (np.arcsinh(errors.astype(np.float32) / CORE) / WIDTH + BINS // 2).clip(0, BINS - 1.001)
    whole = np.floor(place)
    cells = (whole * targets + np.arange(targets, dtype=np.float32)).astype(np.intp).ravel()
    counts = np.bincount(cells, weights.ravel(), BINS * targets)
    above = np.bincount(cells, ((place - whole) * weights).ravel(), BINS * targets)
    counts -= above
    counts[targets:] += above[:-targets]
    return counts.astype(float, copy=False).reshape(BINS, targets)


def shape_of(counts: Table) -> Table:
    """The quantiles (knot, target) of a histogram: each tail as it is, but the median held at zero."""
    side = np.sign(KNOTS - 0.5)[:, None]
    return side * np.maximum(side * _quantiles(counts), LEAST)


def _quantiles(counts: Table) -> Table:
    """The targets' distribution functions are set end to end, so that one interpolation inverts them all."""
    below = np.zeros((counts.shape[1], BINS + 1))
    counts.T.cumsum(axis=1, out=below[:, 1:])
    shifts = np.arange(len(below))[:, None]
    places = np.interp(KNOTS + shifts, (below / below[:, -1:] + shifts).ravel(), np.tile(EDGES, len(below)))
    return CORE * np.sinh(places.T)


LEAST = LEAST_SHARE * abs(_quantiles(HEAVY_TAILED))
