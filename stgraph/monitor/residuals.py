"""Each sensor's errors from its estimates, for blocks of rows, with adaptive thresholds (Emami-Naeini et al., 1988).

An error counts only by as much as it exceeds what doubt about its inputs could explain. So a gap, a coarse reading or
a fault in one sensor does not alarm those that are estimated from it, and their own faults still show.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from stgraph.arrays import Flags, Table
from stgraph.identification.arx import SparseArx
from stgraph.monitor.ewma import LEVEL, RESIDUAL, Singles
from stgraph.monitor.spells import cells_of


@dataclass(frozen=True)
class ResidualSettings:
    suspect: float = 4  # in standard deviations: the least residual at which a sensor is reconstructed
    passes: int = 2  # so many related sensors can be off at once
    gain_error: float = 0.1  # the share by which a weight may be wrong, far from where it was learned
    unseen: float = 4  # in standard units: the furthest that a sensor may have been before a run began


SETTINGS = ResidualSettings()


class Errors(NamedTuple):
    """Tables (row, signal, sensor) in standard units. The true error lies between `low` and `high`."""

    read: Singles
    low: Singles
    high: Singles

    def least(self) -> Singles:
        """The one nearest to zero."""
        return np.maximum(self.low, 0) + np.minimum(self.high, 0)


class Residuals:
    """The innovation, the residual and the level. Readings are (row, sensor) in standard units, without gaps."""

    def __init__(self, one_step: SparseArx, cross_sensor: SparseArx, usual_step: Table) -> None:
        count, models = len(usual_step), (one_step, cross_sensor)
        self.depth, self.weight, self.least = max(each.depth for each in models), np.zeros(count), np.ones(count)
        names = "sources", "lags", "weights"
        sources, lags, weights = (np.vstack([getattr(each, name) for each in models]) for name in names)
        outputs, used = weights.nonzero()[0], weights != 0
        # Each pair of a source and a lag is gathered once, for both models.
        pairs, pair = np.unique(sources[used] * self.depth + lags[used], return_inverse=True)
        self.sources, self.lags = np.divmod(pairs, self.depth)

        def matrix(entries: Table) -> "scipy.sparse.csr_array":
            return scipy.sparse.csr_array((entries.astype(np.float32), (outputs, pair)), (2 * count, len(pairs)))

        self.weights, self.squares = matrix(weights[used]), matrix(weights[used] ** 2)
        self.others = matrix(weights[used] * (sources[used] != outputs % count))
        self.constant = np.array([each.constant for each in models], np.float32)
        # As (input, sensor), since a maximum down the rows is the quicker one.
        self.inputs = np.where(cross_sensor.weights != 0, cross_sensor.sources, np.arange(count)[:, None]).T.copy()
        self.estimated = cross_sensor.weights.any(axis=1)
        steps = 3 * usual_step[:, None] * np.arange(self.depth - 1, 0, -1)
        self.unseen = np.minimum(steps, SETTINGS.unseen).astype(np.float32)
        self.start_run()

    def suspecting(self, noise: Table, limits: Table) -> Self:
        """From now on, a sensor may be off if its residual is beyond its limit, in multiples of its `noise`.

        One that would raise no alarm of its own must not excuse the others.
        """
        self.weight = np.where(np.isfinite(limits), 1 / noise, 0).astype(np.float32)
        self.least = limits.clip(SETTINGS.suspect).astype(np.float32)
        return self

    def start_run(self) -> None:
        self.past: dict[object, Singles] = {}  # the latest columns of each table (sensor, row) that `_sums` was given

    def __call__(self, readings: Singles, trusted: Singles, doubt: Singles, absent: Flags) -> Errors:
        """The other sensors may be as they read, or as `trusted` has them; and each reading may be off by `doubt`.

        Where a sensor is `absent`, its reading is some estimate.
        """
        read, slack = readings[:, None].repeat(3, axis=1), doubt[:, None].repeat(3, axis=1)
        read[:, :LEVEL] -= self.constant + self._sums(self.weights, "readings", readings)
        self.past.setdefault("doubt", self.unseen**2)
        variance = self._sums(self.squares, "doubt", doubt**2)
        variance += self._sums(self.squares, "estimates", absent * variance[:, RESIDUAL])  # which rest on others
        slack[:, :LEVEL] = np.sqrt(slack[:, :LEVEL] ** 2 + variance)
        shifts = readings - trusted
        effect = self._sums(self.others, "shifts", shifts)
        down, up, suspected = np.minimum(effect, 0), np.maximum(effect, 0), np.zeros(readings.shape, bool)
        # Reconstruction (Dunia et al., 1996): a suspect may be as its estimate has it.
        for attempt in range(SETTINGS.passes):
            ends = read[:, RESIDUAL] + down[:, RESIDUAL], read[:, RESIDUAL] + up[:, RESIDUAL]
            residual = np.maximum(ends[0], 0) + np.minimum(ends[1], 0)
            sizes = (abs(residual) - slack[:, RESIDUAL]) * self.weight
            suspects = self._suspects(np.where(absent, np.inf, sizes) if not attempt else sizes * ~suspected)
            more = np.zeros_like(shifts)
            more[suspects], suspected[suspects] = residual[suspects] - shifts[suspects], True
            if (added := self._sums(self.others, attempt, more)).any():
                effect = effect + added
                down, up = np.minimum(down, effect), np.maximum(up, effect)
        slack[:, :LEVEL] += SETTINGS.gain_error * (up - down)
        low, high = read - slack, read + slack
        low[:, :LEVEL] += down
        high[:, :LEVEL] += up
        return Errors(read, low, high)

    def _suspects(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells whose residual is large, and the largest among those of the sensor's inputs."""
        rows, sensors = cells_of((sizes >= self.least) & self.estimated)
        largest = sizes[rows, sensors] >= sizes.take(rows * sizes.shape[1] + self.inputs[:, sensors]).max(axis=0)
        return rows[largest], sensors[largest]

    def _sums(self, matrix: "scipy.sparse.csr_array", name: object, table: Singles) -> Singles:
        """The weighted sums (row, model, sensor) of the lagged entries of the stream of this name."""
        past = self.past[name] if name in self.past else table[:1].T.repeat(self.depth - 1, axis=1)
        whole = np.concatenate([past, table.T], axis=1)
        self.past[name] = whole[:, len(table) :]
        if not (active := np.asarray(whole.any(axis=1))[self.sources]).any():
            return np.zeros((len(table), 2, len(whole)), np.float32)
        windows, starts = sliding_window_view(whole, len(table), axis=1), self.depth - 1 - self.lags
        if whole.size > 10_000 and active.mean() < 0.25:  # most sensors of a large plant are in no doubt
            sums = matrix[:, active] @ windows[self.sources[active], starts[active]]
        else:
            sums = matrix @ windows[self.sources, starts]
        return np.ascontiguousarray(sums.T).reshape(-1, 2, len(whole))
