"""Members that forecast a level: where the target has lately been, in itself or in proportion to an input."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stgraph.arrays import Rows, Table
from stgraph.online.series import SelectedSeries

MEDIAN_SPANS = (16, 64)
RATIO_WEIGHTS = (1 - 1 / 6) ** np.arange(32)  # by lag


def recent_levels(series: SelectedSeries) -> list[Table]:
    """The changes (row, target, 1) that lead to the last value and to recent medians."""
    last = series.target[..., :1]
    return [np.median(series.target[..., :span], axis=-1, keepdims=True) - last for span in (1, *MEDIAN_SPANS)]


@dataclass(eq=False)
class Ratio:
    """y = g u, with g from the last few rows: for what scales with a throughput, or with the hours on stream."""

    place: Rows  # (target,): which input, or -1 if none did better than the last value in training

    @classmethod
    def fit(cls, series: SelectedSeries) -> Self:
        target, inputs, future = series.earlier(series.horizon)
        actual = series.target[:, :, None, series.horizon - 1 :: -1] - target[:, :, None, :1]
        changes = np.concatenate([0 * actual, _proportional(target, inputs, future, series.zero)], axis=2)
        return cls(abs(changes - actual).mean(axis=(0, 3)).argmin(axis=1) - 1)

    def forecast(self, series: SelectedSeries) -> Table:
        changes = np.zeros((*series.target.shape[:2], series.horizon))
        if len(chosen := np.flatnonzero(self.place >= 0)):
            every = _proportional(series.target, series.inputs, series.future, series.zero)
            changes[:, chosen] = every[:, chosen, self.place[chosen]]
        return changes


def _proportional(target: Table, inputs: Table, future: Table, zero: Table) -> Table:
    """The change (row, target, input, step) if the target stays in proportion to each input."""
    lags = len(RATIO_WEIGHTS)
    target, origin = (target[..., :lags] - zero[:, :1])[:, :, None], zero[:, 1:, None]
    inputs = inputs[..., :lags] - origin
    gain = (target * inputs) @ RATIO_WEIGHTS / (inputs**2 @ RATIO_WEIGHTS + 1e-9)
    return gain[..., None] * (future - origin) - target[..., :1]
