"""Sparse ARX models: autoregression with exogenous inputs (Ljung, System Identification, section 4.2).

    y(t) = c + Σ aₖ y(t - k) + Σ bⱼ uⱼ(t - dⱼ) + e(t)

Of many candidate terms, forward selection takes a few. Its test assumes that the innovation e is white. Slow signals
break that and pass too easily, so what it takes is judged again on held-out blocks of rows. Noise on y biases the
weights: they serve to predict and to find links, and are not gains.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from stgraph.arrays import Rows, Table
from stgraph.linear.gram import block_grams
from stgraph.linear.stepwise import Stepwise

Signals = NDArray[np.float32]  # (sensor, row) in standard units; a gap holds the reading before it
Term = tuple[int, int]  # a sensor and a lag

DENSE_CELLS = 12_000  # below this, a dense product is over before a sparse one has begun


@dataclass(frozen=True, kw_only=True)
class ArxSettings:
    own_lags: tuple[int, ...]  # the first is 1
    max_terms: int
    chi_square: float  # the statistic that a term must reach to enter
    blocks: int  # for cross-validation
    min_rows: int  # a sensor with fewer readings is not modelled


def lagged(signals: Signals, run_start: Rows, rows: Rows, terms: Sequence[Term]) -> Signals:
    """Each term at `rows`. Before its run began, a signal holds its first value."""
    first, table = run_start[rows], np.empty((len(terms), len(rows)), signals.dtype)
    earlier = {lag: np.maximum(rows - lag, first) for lag in {lag for _, lag in terms}}
    for values, (sensor, lag) in zip(table, terms, strict=True):
        values[:] = signals[sensor].take(earlier[lag])
    return table


def regressors(
    signals: Signals, run_start: Rows, rows: Rows, sensor: int, settings: ArxSettings, *inputs: Signals
) -> Table:
    """(column, row): a constant, the sensor's own past, the `inputs`, and last the sensor itself."""
    own = lagged(signals, run_start, rows, [(sensor, lag) for lag in (*settings.own_lags, 0)])
    return np.vstack([np.ones(len(rows)), own[:-1], *inputs, own[-1]])


@dataclass(frozen=True, eq=False)
class ArxRegression:
    """One sensor's `regressors`, as a Gram matrix for each block of rows."""

    settings: ArxSettings
    blocks: Table
    rows: float

    @classmethod
    def of(cls, settings: ArxSettings, columns: Table, scale: np.ndarray) -> Self:
        """Each row is multiplied by its `scale`, which keeps a few spikes from deciding everything."""
        return cls(settings, np.stack(block_grams(columns, scale, settings.blocks)), len(scale))

    @cached_property
    def gram(self) -> Table:
        return self.blocks.sum(axis=0)

    @property
    def own(self) -> list[int]:
        """The columns of the constant and of the sensor's own past."""
        return list(range(1 + len(self.settings.own_lags)))

    @property
    def min_gain(self) -> float:
        """The partial R² at which a term is significant."""
        return self.settings.chi_square / self.rows

    def select(self, given: Iterable[int], barred: Iterable[int] = (), groups: Rows | None = None) -> list[int]:
        """The significant columns besides those `given`, in order of entry. Each of `groups` may enter as a whole."""
        akaike = 2 / self.rows  # what a column must gain to lower the AIC
        return Stepwise(self.gram, given, barred).select(self.settings.max_terms, self.min_gain, groups, akaike)

    def random_half(self, seed: int) -> Self:
        chosen = np.random.default_rng(seed).permutation(len(self.blocks))[: len(self.blocks) // 2]
        return type(self)(self.settings, self.blocks[chosen], self.rows / 2)


@dataclass(frozen=True, eq=False)
class SparseArx:
    """A fitted model of every sensor. Arrays are (sensor, term), and unused terms weigh nothing."""

    sources: Rows
    lags: Rows
    weights: Table
    constant: Table

    @classmethod
    def zeros(cls, sensors: int, terms: int) -> Self:
        shape = sensors, terms
        return cls(np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape), np.zeros(sensors))

    def assign(self, sensor: int, terms: Sequence[Term], weights: Table) -> None:
        """`weights` are those of the constant and of `terms`, most of them zero."""
        used = np.flatnonzero(weights[1:])
        self.sources[sensor, : len(used)], self.lags[sensor, : len(used)] = np.array(terms)[used].T
        self.weights[sensor, : len(used)], self.constant[sensor] = weights[1:][used], weights[0]

    def __call__(self, past: Table) -> Table:
        """`past` is (lag, sensor), the present row first."""
        return self.constant + self._matrix @ past[: self.depth].ravel()

    def variance(self, input_variances: Table) -> Table:
        """What independent errors with these variances (lag, sensor) add to the variance of each estimate."""
        return self._squares @ input_variances[: self.depth].ravel()

    @cached_property
    def depth(self) -> int:
        """The rows of the past that it reads."""
        return int(self.lags.max()) + 1

    @cached_property
    def _matrix(self) -> "scipy.sparse.csr_array | Table":
        count, used = len(self.constant), self.weights.nonzero()
        cells = self.lags[used] * count + self.sources[used]
        matrix = scipy.sparse.csr_array((self.weights[used], (used[0], cells)), (count, self.depth * count))
        return matrix.toarray() if self.depth * count**2 < DENSE_CELLS else matrix

    @cached_property
    def _squares(self) -> "scipy.sparse.csr_array | Table":
        return self._matrix**2
