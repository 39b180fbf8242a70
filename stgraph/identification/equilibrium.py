"""The level about which a plant runs, from a short history and known dynamics."""

import numpy as np
import scipy

from stgraph.arrays import Table
from stgraph.identification.arx import SparseArx


def equilibrium(arx: SparseArx, noise: Table, rows: Table, prior: Table) -> Table:
    """The generalised least squares estimate of θ, if `rows` - θ follow `arx` with innovations of this `noise`.

    A few rows lie in some transient, so their mean z̄ is no equilibrium, and forecasts would be pulled back to it. With
    W the sum of the weights over their lags, and r the mean innovation of the n rows as they are, θ minimises

        n |(r - (I - W) θ) / noise|² + |z̄ - θ|² + |θ / prior|²

    All is in standard units, and `rows` has no gaps.
    """
    count, (sensors, terms) = len(rows) - 1, arx.weights.shape
    # The mean of each lag over the rows after the first. Before that, the plant is taken to have stood still.
    lags, totals = np.arange(arx.depth), np.vstack([np.zeros(sensors), (rows - rows[0]).cumsum(axis=0)])
    past = rows[0] + totals[(len(rows) - lags).clip(0)] / max(count, 1)
    cells = np.arange(sensors).repeat(terms), arx.sources.ravel()
    settled = scipy.sparse.eye_array(sensors) - scipy.sparse.csr_array((arx.weights.ravel(), cells), (sensors, sensors))
    # Rows whose lags reach before the first count for less.
    weighted = settled.T @ scipy.sparse.diags_array(count**2 / (count + arx.depth) / noise**2)
    precision = weighted @ settled + scipy.sparse.diags_array(1 + 1 / prior**2)
    wanted = weighted @ (past[0] - arx(past)) + rows.mean(axis=0)
    return np.atleast_1d(scipy.sparse.linalg.spsolve(precision.tocsc(), wanted))
