"""A recursive ARX model of each target, which follows a plant that drifts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stgraph.arrays import Rows, Table
from stgraph.linear.forgetting import FadingGram, FadingMean, ridge_from_gram
from stgraph.online.series import SelectedSeries

LAGS = np.eye(9)
# The regressors are a level and its differences, which shrink towards "no change" and not towards zero.
OWN = np.column_stack([LAGS[0], *(LAGS[0] - LAGS[lag] for lag in (1, 2, 4, 8))])
INPUT = np.column_stack([LAGS[0], LAGS[0] - LAGS[1], LAGS[1] - LAGS[2], LAGS[2] - LAGS[8]])


@dataclass(frozen=True)
class RecursiveArxSettings:
    penalty: float = 0.01  # as a share of each regressor's recent variation
    floor: float = 0.05  # in rows of its variation in training, for when it has been still
    outlier: float = 3  # typical changes, beyond which a row counts less
    solves: int = 16  # in each memory


SETTINGS = RecursiveArxSettings()


@dataclass(eq=False)
class RecursiveARX:
    """y(t) - y(t-1) = c + A(q) y(t-1) + B(q) u(t), by least squares with forgetting, and iterated over the horizon."""

    gram: FadingGram
    size: FadingMean  # of the one-step changes
    floor: Table  # (target, regressor)

    @classmethod
    def fit(cls, series: SelectedSeries, memory: int) -> Self:
        gram = FadingGram(memory, period=max(1, memory // SETTINGS.solves))
        return cls(gram, FadingMean(memory), SETTINGS.floor * _regressors(series).var(axis=0) + 1e-9)

    def forget(self, rows: float) -> None:
        self.gram.forget(rows)
        self.size.forget(rows)

    def learn(self, series: SelectedSeries, ticks: Rows) -> None:
        trusted = series.trusted[..., :2].all(axis=-1)
        change = series.target[..., 0] - series.target[..., 1]
        usual = self.size.mean(np.where(trusted, abs(change), np.nan))
        weight = trusted * np.minimum(1, (SETTINGS.outlier * usual + 1e-12) / (abs(change) + 1e-12))
        samples = np.dstack([np.ones_like(change), _regressors(series), change]) * np.sqrt(weight)[..., None]
        self.gram.fit(samples[:, None], ticks, self._solve)

    def _solve(self, gram: Table) -> Table:
        """The constant and the coefficients. Centring keeps the penalty off the constant."""
        means = gram[:, 0, 1:] / (gram[:, 0, :1] + 1e-3)
        weights = ridge_from_gram(gram[:, 1:, 1:] - gram[:, 1:, :1] * means[:, None], SETTINGS.penalty, self.floor)
        return np.column_stack([means[:, -1] - (weights * means[:, :-1]).sum(axis=1), weights])

    def forecast(self, series: SelectedSeries) -> Table:
        constant, own, inputs = np.split(self.gram.solutions, [1, 1 + OWN.shape[1]], axis=-1)
        order, steps = len(LAGS), series.horizon
        path = np.concatenate([series.future[..., ::-1], series.inputs[..., : order - 1]], axis=-1)
        taps = inputs.reshape(*path.shape[:3], INPUT.shape[1]) @ INPUT.T
        forced = constant + np.einsum("rtisl,rtil->rts", sliding_window_view(path, order, axis=-1), taps)
        values, taps = np.dstack([forced, series.target[..., :order]]), own @ OWN.T + LAGS[0]
        for place in reversed(range(steps)):  # the newest comes first
            values[..., place] += np.vecdot(values[..., place + 1 : place + 1 + order], taps)
            values[..., place].clip(-1e3, 1e3, out=values[..., place])  # the model may be unstable
        return values[..., steps - 1 :: -1] - series.target[..., :1]


def _regressors(series: SelectedSeries) -> Table:
    inputs = series.inputs[..., : len(LAGS)] @ INPUT
    return np.dstack([series.target[..., 1 : len(LAGS) + 1] @ OWN, inputs.reshape(*inputs.shape[:2], -1)])
