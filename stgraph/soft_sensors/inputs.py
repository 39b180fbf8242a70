"""What a soft sensor reads. All of this is learned from every row, whether or not it has an assay."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Self

import numpy as np

from stgraph.arrays import Rows, Table, forward_filled, last_known_rows
from stgraph.data.scaler import Standard
from stgraph.soft_sensors.filters import Terms


@dataclass(frozen=True)
class InputSettings:
    tail: float = 0.005  # the share of the training rows beyond each end of the usual range
    ridge: float = 0.05  # on the covariance, so that no twin is trusted to reproduce an input exactly
    cells: int = 2_000_000  # of lagged inputs that are held at a time


SETTINGS = InputSettings()


@dataclass(frozen=True, eq=False)
class Inputs:
    """Sensors in standard units, and an indicator for each word of a mode or grade."""

    column: Rows
    code: Table  # the number that an indicator stands for; NaN for any other input
    centre: Table
    usual: Table  # (2, input)
    precision: Table  # the inverse of their covariance

    @classmethod
    def fit(cls, column: Rows, code: Table, values: Table, standard: Standard) -> Self:
        """From a sample of the training rows, in plant units and in standard units."""
        count = len(column)
        plain = cls(column, code, np.zeros(count), np.outer([-np.inf, np.inf], np.ones(count)), np.eye(count))
        table = plain(values, standard)
        centre = np.nanmean(table, axis=0)
        usual = np.nanquantile(table - centre, [SETTINGS.tail, 1 - SETTINGS.tail], axis=0).reshape(2, count)
        bounded = replace(plain, centre=centre, usual=usual)
        table = np.nan_to_num(forward_filled(bounded(values, standard)))
        return replace(bounded, precision=np.linalg.inv(table.T @ table / len(table) + SETTINGS.ridge * np.eye(count)))

    def __call__(self, values: Any, standard: Any, xp: ModuleType = np) -> Any:
        """(row, input), NaN where there is no reading.

        Beyond its usual range an input grows only as a logarithm, since no assay says how far its effect goes on.
        """
        column, code, centre, low, high = map(xp.asarray, (self.column, self.code, self.centre, *self.usual))
        read = standard[:, column]
        table = xp.where(xp.isnan(code) | xp.isnan(read), read, 2.0 * (values[:, column] == code)) - centre
        within = xp.minimum(xp.maximum(table, low), high)
        return within + xp.sign(table - within) * xp.log1p(abs(table - within))


class InputHistory:
    """The inputs in a stretch of rows, with those that are missing reconstructed from the others.

    A missing input takes its conditional mean under a normal distribution. It starts from its last reading, and forgets
    over `window` rows how far that lay from the conditional mean.
    """

    def __init__(self, inputs: Inputs, table: Table, run_start: Rows, window: int) -> None:
        self.precision, self.table, self.run_start, self.window = inputs.precision, table, run_start, window
        self.newest = last_known_rows(np.isfinite(table))

    def terms(self, terms: Terms, rows: Rows) -> Table:
        """(row, term). Before a run, the plant is taken to have stood as in its first row."""
        size, found = max(1, SETTINGS.cells // (terms.reach * max(1, self.table.shape[1]))), []
        for part in np.split(rows, range(size, len(rows), size)):
            lagged = np.maximum(part[:, None] - np.arange(terms.reach), self.run_start[part, None])
            needed, places = np.unique(lagged, return_inverse=True)
            found.append(terms(self._filled(needed)[places]) if len(part) else np.empty((0, len(terms.source))))
        return np.concatenate(found)

    def doubt(self, rows: Rows) -> Table:
        """The variance (row, input) of a reconstruction; zero for a reading."""
        return (1 - self._freshness(rows)) / self.precision.diagonal()

    def _freshness(self, rows: Rows) -> Table:
        newest = self.newest[rows]
        return (newest >= self.run_start[rows, None]) * (1 - (rows[:, None] - newest) / self.window).clip(0)

    def _filled(self, rows: Rows) -> Table:
        filled = self.table[rows]
        if not len(gappy := np.flatnonzero(np.isnan(filled).any(axis=1))):
            return filled
        missing, read = np.isnan(filled[gappy]), np.nan_to_num(filled[gappy])
        anchors, places = np.unique(self.newest[rows[gappy]].clip(0), return_inverse=True)
        held = np.take_along_axis(self.table, self.newest[anchors].clip(0), axis=0)
        residuals = np.where(self._freshness(anchors) > 0, held, 0) @ self.precision
        pull = self._freshness(rows[gappy]) * np.take_along_axis(residuals, places, axis=0) - read @ self.precision
        counts = missing.sum(axis=1)
        for count in np.unique(counts):  # rows that lack as many inputs are solved together
            alike = np.flatnonzero(counts == count)
            for part in np.array_split(alike, 1 + len(alike) * count**2 // SETTINGS.cells):
                lost = missing[part].nonzero()[1].reshape(-1, count)
                block = self.precision[lost[:, :, None], lost[:, None]]
                filled[gappy[part, None], lost] = np.linalg.solve(block, pull[part[:, None], lost, None])[..., 0]
        return filled
