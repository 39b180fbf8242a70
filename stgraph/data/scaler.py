"""Plant units to the standard units that models see."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.data import cleaning
from stgraph.data.recording import Recording, Table

SAMPLE_ROWS = 20_000
OUTLIER_REACH = 10  # in widths of the central 99% of the readings
LIMIT = 100  # in deviations; keeps a wild reading from overflowing a model
GLITCH_READINGS = 4  # more in a row than this are a new level
MIN_DAYS = 4


@dataclass(frozen=True)
class Scaler:
    """Cleaning limits and z-scores from training rows. A sensor that never varied there reads as 0 ever after."""

    centre: Table
    spread: Table
    daily: bool  # whether the training rows can tell time of day from a trend
    limits: Table = field(default_factory=lambda: np.empty((0, 3)))

    @classmethod
    def fit(cls, training: Recording) -> Self:
        limits = cleaning.fit_limits(training)
        values = cleaning.clean(training, limits).values
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty sensors
            centre, spread = np.nan_to_num([_moments(column) for column in values.T]).T
        step = training.plant.step
        daily = step < pd.Timedelta(days=1) and len(training) * step >= pd.Timedelta(days=MIN_DAYS)
        return cls(centre.copy(), spread.copy(), daily, limits)

    def clean(self, recording: Recording) -> Recording:
        """The recording with the plant file's rules applied to its `values`."""
        return cleaning.clean(recording, self.limits)

    def without_glitches(self, recording: Recording) -> Recording:
        """What models learn and forecast from. One reading of -99999 would otherwise outweigh all the others."""
        values = self._believable(recording.values)
        measured = values if recording.measured is recording.values else self._believable(recording.measured)
        same = values is recording.values and measured is recording.measured
        return recording if same else replace(recording, values=values, measured=measured)

    def _believable(self, table: Table) -> Table:
        reach = np.where(self.spread > 0, LIMIT * self.spread, np.inf)
        wild = (table > self.centre + reach) | (table < self.centre - reach)
        if not wild.any():
            return table
        table = table.copy()
        for column in np.flatnonzero(wild.any(axis=0)):
            rows = np.flatnonzero(np.isfinite(table[:, column]))
            place, far = np.arange(len(rows)), wild[rows, column]
            in_a_row = place - np.maximum.accumulate(np.where(far, -1, place))
            table[rows[far & (in_a_row <= GLITCH_READINGS)], column] = np.nan
        return table

    def standardise(self, values: Table, columns: list[int] | slice = slice(None)) -> NDArray[np.float32]:
        spread = self.spread[columns]
        scaled = values - self.centre[columns]
        scaled *= np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        return np.clip(scaled, -LIMIT, LIMIT, out=scaled).astype(np.float32)


def _moments(column: Table) -> tuple[float, float]:
    """Mean and deviation, with glitches such as 2.4e30 pulled in first."""
    column = column[~np.isnan(column)]
    if not len(column) or column.min() == column.max():
        return (column[0] if len(column) else 0.0), 0.0
    low, high = np.quantile(column[:: len(column) // SAMPLE_ROWS + 1], [0.005, 0.995])
    if high > low:
        column = column.clip(low - OUTLIER_REACH * (high - low), high + OUTLIER_REACH * (high - low))
    return column.mean(), column.std()
