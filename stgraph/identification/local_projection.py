"""Slow and indirect effects, by local projections (Jordà, American Economic Review, 2005).

    y(t + h) = c + Σ aₖ ȳₖ(t) + Σ bₖ x̄ₖ(t) + Σ dₖ z̄ₖ(t) + e(t + h)

The bars are means over the last 1, 2, 4... rows. A slow effect of x hides in the noise of one step, and adds up over
h of them. Sensors that pass it on are left out of z, so an indirect effect counts too. Origins lie h rows apart, so
that the errors do not overlap. It assumes that z holds the causes that x and y have in common.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from stgraph.arrays import Rows, Table
from stgraph.identification.arx import ArxRegression
from stgraph.identification.drivers import SETTINGS, DriverSearch
from stgraph.identification.prewhitening import Prewhitened
from stgraph.linear.stepwise import Stepwise

HORIZONS = (1, 4, 16, 64)
ROWS_FOR_A_WEIGHT = 4  # at least, or a horizon is not tried


class LocalProjection:
    """What the past of `source` says about the course of `target`, `given` that of some other sensors."""

    def __init__(self, search: DriverSearch, source: int, target: int, given: Sequence[int] = ()) -> None:
        self.widths = 2 ** np.arange(search.max_lag.bit_length() + 1)
        regressions = _regressions(search.signals, target, [*given, source], self.widths)
        self.significant = [(each, gain) for each in regressions if (gain := self._gain(each))]

    @property
    def strength(self) -> float:
        """The share of the squared error that the source removes, at the horizon where that is most."""
        return max((gain for _, gain in self.significant), default=0.0)

    def stability(self, seeds: int) -> float:
        """The share of seeded halves of the rows in which it is significant again, at the best horizon."""
        most = 0
        for regression, _ in self.significant:
            if most < seeds:
                most = max(most, sum(self._gain(regression.random_half(seed)) > 0 for seed in range(seeds)))
        return most / seeds

    def _gain(self, regression: ArxRegression) -> float:
        """The partial R² of the source's columns, less what chance gives; 0 if it is not significant."""
        others, source = np.split(np.arange(len(regression.gram) - 1), [-len(self.widths)])
        gain = Stepwise(regression.gram, others).group_gains(source[None])[0] - len(source) / regression.rows
        return float(gain) if gain >= regression.min_gain else 0.0


def _regressions(signals: Prewhitened, target: int, inputs: list[int], widths: Rows) -> Iterator[ArxRegression]:
    """One for each horizon that there are enough rows for."""
    if (readings := signals.targets.get(target)) is None:
        return
    sums = np.pad(signals.levels[[target, *inputs]].cumsum(axis=1, dtype=float), [(0, 0), (1, 0)])
    for horizon in HORIZONS:
        kept = np.unique(readings.rows // horizon, return_index=True)[1]
        kept = kept[readings.rows[kept] - horizon >= signals.run_start[readings.rows[kept]]]
        if len(kept) >= ROWS_FOR_A_WEIGHT * len(sums) * len(widths):
            rows = readings.rows[kept]
            past = _means(sums, rows - horizon, widths, signals.run_start[rows])
            outcome = _means(sums[:1], rows, np.array([max(horizon // 2, 1)]), signals.run_start[rows])
            columns = np.vstack([np.ones(len(rows)), past, outcome - past[0]])
            yield ArxRegression.of(SETTINGS, columns, readings.scale[kept])


def _means(sums: Table, rows: Rows, widths: Rows, run_start: Rows) -> Table:
    """(sensor and width, row): the mean of so many rows up to each, within its run."""
    first = np.maximum(rows + 1 - widths[:, None], run_start)
    return ((sums[:, None, rows + 1] - sums[:, first]) / (rows + 1 - first)).reshape(-1, len(rows))
