"""Plant units to the standard units that models see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Table, each_column, row_blocks
from stgraph.data import cleaning
from stgraph.data.encoding import Encoding
from stgraph.data.recording import Recording
from stgraph.overlay import Overlay

LIMIT = 100  # in deviations; keeps a wild reading from overflowing a model
GLITCH_READINGS = 4  # more in a row than this are a new level


@dataclass(frozen=True)
class ScalingSettings:
    sample_rows: int = 20_000  # enough for the quantiles of a long record
    outlier_reach: float = 10  # in widths of the central 99% of the readings; further ones are winsorised
    min_days: int = 4  # in fewer, time of day cannot be told from a trend


SETTINGS = ScalingSettings()

Standard = NDArray[np.float32]
Columns = list[int] | slice


@dataclass(frozen=True)
class Scaler:
    """Cleaning limits and z-scores from training rows. A sensor that never varied there reads as 0 ever after."""

    centre: Table
    spread: Table
    daily: bool  # whether the training rows can tell time of day from a trend
    limits: Table = field(default_factory=lambda: np.empty((0, 3)))
    encoding: Encoding = field(default_factory=Encoding)  # `split_rows` fills it in

    @classmethod
    def fit(cls, training: Recording) -> Self:
        limits = cleaning.fit_limits(training)
        found = np.array([moments(column) for column in each_column(training.values)])
        for column, values in cleaning.cleaned_columns(training, limits):
            found[column] = moments(values)
        for column in training.plant.indices(training.plant.categories):
            if found[column, 1]:  # a rare code is no outlier
                found[column] = np.nanmean(training.values[:, column]), np.nanstd(training.values[:, column])
        centre, spread = np.nan_to_num(found).T
        step = training.plant.step
        rows = max((own.stop - own.start for own in training.machines.values()), default=len(training))
        daily = step < pd.Timedelta(days=1) and rows * step >= pd.Timedelta(days=SETTINGS.min_days)
        return cls(centre.copy(), spread.copy(), daily, limits)

    def standardise(self, values: Table, columns: Columns = slice(None)) -> Standard:
        return self.z_scores(np, values, columns)

    def z_scores(self, xp: ModuleType, values: Any, columns: Columns = slice(None)) -> Any:
        """`xp` is NumPy, or torch for an ONNX export."""
        spread = self.spread[columns]
        scaled = values - xp.asarray(self.centre[columns])
        scaled *= xp.asarray(np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0))
        return xp.asarray(xp.clip(scaled, -LIMIT, LIMIT, out=scaled), dtype=xp.float32)

    def inputs(self, recording: Recording) -> Standard:
        """What models forecast from: `values` in standard units, cleaned and without glitches."""
        table = self._standard_table(recording.values, slice(None))
        for column, values in cleaning.cleaned_columns(recording, self.limits):
            table[:, column] = self.standardise(values, [column])
        return _mask_glitches(table)

    def measurements(self, recording: Recording, columns: Columns) -> Standard:
        """What models learn to forecast: `measured` in standard units, without glitches."""
        return _mask_glitches(self._standard_table(recording.measured, columns))

    def _standard_table(self, values: Table | Overlay, columns: Columns) -> Standard:
        table = np.empty((len(values), len(self.centre[columns])), np.float32)
        for rows in row_blocks(table):
            table[rows] = self.standardise(values[rows, columns], columns)
        return table


def glitches(standard: Any, running_max: Callable[[Any], Any] = np.maximum.accumulate) -> Any:
    """The first few of each unbroken series of readings at `LIMIT`, down the rows of an array or a tensor."""
    far, near = abs(standard) >= LIMIT, abs(standard) < LIMIT  # a missing reading is neither
    so_far = (1 * far).cumsum(0)
    return far & (so_far - running_max(so_far * near) <= GLITCH_READINGS)


def _mask_glitches(table: Standard) -> Standard:
    """In place. One reading of -99999 would otherwise outweigh all the others."""
    reach = np.fmax(np.fmax.reduce(table, initial=0), -np.fmin.reduce(table, initial=0))
    for column in np.flatnonzero(reach >= LIMIT):
        table[glitches(table[:, column]), column] = np.nan
    return table


def moments(column: Table) -> tuple[float, float]:
    """Mean and deviation, with glitches such as 2.4e30 winsorised first."""
    column = column[~np.isnan(column)]
    if not len(column) or column.min() == column.max():
        return (column[0] if len(column) else 0.0), 0.0
    low, high = np.quantile(column[:: len(column) // SETTINGS.sample_rows + 1], [0.005, 0.995])
    if high > low:
        reach = SETTINGS.outlier_reach * (high - low)
        column = column.clip(low - reach, high + reach)
    return column.mean(), column.std()
