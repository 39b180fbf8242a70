"""Members that look up alike rows of the past: the method of analogues (Lorenz, 1969)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stgraph.arrays import Flags, Rows, Table
from stgraph.linear.forgetting import ridge_from_gram
from stgraph.online.library import Library
from stgraph.online.series import SelectedSeries


@dataclass(frozen=True)
class NeighbourSettings:
    analogues: int = 10
    training_states: int = 12_000  # at most, of all targets together
    recent_states: int = 1000  # rows after training that are kept, beside those of training
    tie_break: float = 0.01  # the cost of age; flat readings make many states equal
    # The weights of a state's parts.
    shape: float = 0.5
    level: float = 1.0
    planned_moves: float = 1.5
    past_moves: float = 0.7
    settings: float = 0.7

    like_rows: int = 7
    recent_settings: int = 256
    age_cost: float = 0.3  # these three are in typical changes of the target
    time_of_day: float = 0.3
    bandwidth: float = 0.4


SETTINGS = NeighbourSettings()


@dataclass(eq=False)
class Analogues:
    """The median change that followed the nearest past states with a like plan."""

    weights: Table  # (target, part)
    library: Library

    @classmethod
    def fit(cls, series: SelectedSeries) -> Self:
        parts, outcomes, usable = _episodes(series)
        weights, latest = state_weights(parts), slice(-(SETTINGS.training_states // usable.shape[1]), None)
        keys = joined(parts) * weights
        return cls(weights, Library.of(keys[latest], outcomes[latest], usable[latest], SETTINGS.recent_states))

    def forget(self, rows: float) -> None:
        self.library.forget(rows)

    def learn(self, series: SelectedSeries, ticks: Rows) -> None:
        parts, outcomes, usable = _episodes(series)
        self.library.add(joined(parts) * self.weights, outcomes, usable)

    def forecast(self, series: SelectedSeries) -> Table:
        state = joined(state_parts(series.target, series.inputs, series.future)) * self.weights
        distances, outcomes = self.library.nearest(state[:, :, None], SETTINGS.analogues, SETTINGS.tie_break)
        return np.median(np.where(np.isfinite(distances)[..., None], outcomes, 0), axis=-2)[:, :, 0]


def state_parts(target: Table, inputs: Table, future: Table) -> list[tuple[float, Table]]:
    """What makes two origins alike: each part's weight, and its values (row, target, value)."""
    horizon, present = future.shape[-1], inputs[..., :1]
    steps = np.unique(np.linspace(0, horizon - 1, 4).round().astype(int))
    parts = [
        *(
            (SETTINGS.shape, target[..., 0] - target[..., lag])
            for lag in (1, max(2, horizon // 3), horizon, 2 * horizon)
        ),
        (SETTINGS.level, target[..., 0]),
        (SETTINGS.planned_moves, future[..., steps] - present),
        (SETTINGS.past_moves, present - inputs[..., [2, horizon]]),
        (SETTINGS.settings, present),
    ]
    return [(weight, values.reshape(*target.shape[:2], -1)) for weight, values in parts]


def state_weights(parts: list[tuple[float, Table]]) -> Table:
    """Those that give each part its weight in the distance, whatever its size. One that never varied counts as 0.03."""
    spreads = (np.sqrt(values.var(axis=0).sum(axis=1, keepdims=True)) for _, values in parts)
    scaled = (
        weight / np.where(spread > 1e-6, spread, 0.03) for (weight, _), spread in zip(parts, spreads, strict=True)
    )
    return np.hstack([each.repeat(values.shape[-1], axis=1) for each, (_, values) in zip(scaled, parts, strict=True)])


def joined(parts: list[tuple[float, Table]]) -> Table:
    return np.dstack([values for _, values in parts])


def _episodes(series: SelectedSeries) -> tuple[list[tuple[float, Table]], Table, Flags]:
    """Those that end at these rows: the state a horizon ago, and the changes since."""
    target, inputs, future = series.earlier(series.horizon)
    outcomes = series.target[..., series.horizon - 1 :: -1] - target[..., :1]
    return state_parts(target, inputs, future), outcomes, series.trusted.min(axis=-1)


@dataclass(eq=False)
class LikeSettings:
    """The level of the latest rows at which the inputs stood as they will at each step, at a like time of day.

    It needs no form for the relation, so it follows one that is curved, multiplies or drifts, if the plant is quick.
    """

    weights: Table  # (target, input): each one's effect on the target, in its typical changes
    library: Library

    @classmethod
    def fit(cls, series: SelectedSeries) -> Self:
        both = np.concatenate([series.inputs, series.target[:, :, None]], axis=2)
        changes = (both[..., 0] - both[..., series.horizon]).swapaxes(0, 1)
        effects = abs(ridge_from_gram(changes.mT @ changes, 0.05, 1e-6))
        weights = effects / (abs(changes[..., -1:]).mean(axis=1) + 1e-9)
        keys = np.zeros((0, len(weights), weights.shape[1] + 2))
        return cls(weights, Library.of(keys, keys[..., :1], keys[..., 0] > 0, SETTINGS.recent_settings))

    def forget(self, rows: float) -> None:
        self.library.forget(rows)

    def learn(self, series: SelectedSeries, ticks: Rows) -> None:
        keys = self._keys(series.inputs[..., :1], series.clock[:, :1])[:, :, 0]
        self.library.add(keys, series.target[..., :1], series.trusted[..., 0])

    def forecast(self, series: SelectedSeries) -> Table:
        queries = self._keys(series.future, series.clock[:, 1:])
        distances, levels = self.library.nearest(queries, SETTINGS.like_rows, SETTINGS.age_cost)
        least = distances.min(axis=-1)
        weights = np.exp((np.nan_to_num(least, posinf=0)[..., None] - distances) / SETTINGS.bandwidth)
        return np.isfinite(least) * (_weighted_median(levels[..., 0], weights) - series.target[..., :1])

    def _keys(self, inputs: Table, clock: Table) -> Table:
        """(row, target, step, part)"""
        angle = 2 * np.pi * clock[:, None, :, None] + [0, np.pi / 2]
        circle = np.broadcast_to(SETTINGS.time_of_day * np.sin(angle), (*inputs.shape[:2], clock.shape[1], 2))
        return np.concatenate([inputs.mT * self.weights[:, None], circle], axis=-1)


def _weighted_median(values: Table, weights: Table) -> Table:
    order = values.argsort(axis=-1)
    below = np.take_along_axis(weights, order, axis=-1).cumsum(axis=-1)
    middle = (below < below[..., -1:] / 2).sum(axis=-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis=-1), axis=-1)[..., 0]
