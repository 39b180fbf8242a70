"""What the online members see of a block of rows: each target's recent readings, and those of its few inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from stgraph.arrays import Flags, Rows, Table
from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.identification.screening import nearest_controls

HISTORY = 64  # rows, or three horizons if those are longer
MOST_INPUTS = 5  # for each target; a few dozen rows cannot tell more apart
FROZEN = 3  # a reading that stays so many times longer than it ever did in training is taken for frozen


@dataclass(frozen=True, eq=False)
class SelectedSeries:
    """Standard units. Lags count back from the row itself, which is lag 0."""

    target: Table  # (row, target, lag)
    inputs: Table  # (row, target, input, lag)
    future: Table  # (row, target, input, step)
    trusted: Flags  # (row, target, lag), over a horizon: whether a reading may be learned from
    clock: Table  # (row, 1 + step): the time of day
    zero: Table  # (target, 1 + input): where a reading of zero lies

    def __len__(self) -> int:
        return len(self.target)

    @property
    def horizon(self) -> int:
        return self.future.shape[-1]

    def earlier(self, rows: int) -> tuple[Table, Table, Table]:
        """The target, inputs and future of the origin so many rows back, with the future as it came about."""
        return self.target[..., rows:], self.inputs[..., rows:], self.inputs[..., rows - 1 :: -1]


@dataclass(eq=False)
class Selection:
    """The targets that learn online, and their inputs: controls and `known` values, and a category's as dummies."""

    places: Rows  # among the plant's targets
    inputs: Rows  # (target, input), among the controls and then the known values
    codes: Table  # (target, input): the category that an input stands for, or NaN
    frozen: Rows  # (target,): so many rows without any change are an instrument's fault

    @classmethod
    def fit(cls, graph: PlantGraph, places: Rows, batch: GraphBatch) -> Self:
        """Each target gets the inputs whose moves go most with its own."""
        past, nodes = _lagged(batch.past), graph.controls + graph.known
        candidates = [
            (place, code)
            for place, node in enumerate(nodes)
            for code in (np.unique(past[:, node, 0]) if node in graph.categories else [np.nan])
        ]
        inputs, codes = np.reshape(candidates, (-1, 2)).T
        inputs, lags = inputs.astype(np.int64), [0, max(2, graph.horizon)]
        moves = np.diff(_encoded(past[:, nodes][..., lags][:, inputs], codes))[..., 0]
        own = np.array(graph.targets)[places]
        strength = abs(np.diff(past[:, own][..., lags])[..., 0].T @ moves) / (np.linalg.norm(moves, axis=0) + 1e-9)
        near = (inputs[:, None] == nearest_controls(graph).numpy()[places, None]).any(axis=2)
        chosen = np.argsort(-strength * (near | (inputs >= len(graph.controls))), kind="stable")[:, :MOST_INPUTS]
        still = np.logical_and.accumulate(_unchanged(past[:, own], _lagged(batch.mask)[:, own]), axis=-1)
        return cls(places, inputs[chosen], codes[chosen], FROZEN * (1 + still.sum(axis=-1).max(axis=0)))

    def future(self, batch: GraphBatch) -> Table:
        future = torch.cat([batch.controls, batch.known], dim=-1).mT.cpu().double().numpy()
        return _encoded(future[:, self.inputs], self.codes)

    def series(self, batch: GraphBatch, graph: PlantGraph) -> SelectedSeries:
        own = np.array(graph.targets)[self.places]
        nodes = np.array(graph.controls + graph.known, np.int64)[self.inputs]
        recent, lags = batch.recent(lookback(graph)), graph.horizon + 1
        target, known = _lagged(recent.past[..., own]), _lagged(recent.mask[..., own])
        inputs = _lagged(recent.past[..., nodes.ravel()]).reshape(len(batch), *nodes.shape, target.shape[-1])

        # An input that comes back seems to jump.
        read = _lagged(recent.mask[:, -lags - 1 :])[:, nodes]
        returned = (read[..., :-1] & ~read[..., 1:]).any(axis=2) & known[..., 1 : lags + 1]
        changes = np.pad((~_unchanged(target, known)).cumsum(axis=-1), [(0, 0), (0, 0), (1, 0)])
        ends = np.arange(lags) + self.frozen[:, None]
        moved = np.take_along_axis(changes, ends.clip(max=changes.shape[-1] - 1)[None], axis=-1) > changes[..., :lags]
        trusted = known[..., :lags] & ~returned & (moved | (ends >= changes.shape[-1]))

        zero = graph.scaler.standardise(np.zeros(graph.nodes)).astype(float)
        return SelectedSeries(
            target,
            _encoded(inputs, self.codes),
            self.future(batch),
            trusted,
            torch.cat([batch.past_clock[:, -1:], batch.future_clock], dim=1).cpu().double().numpy(),
            np.column_stack([zero[own], np.where(np.isnan(self.codes), zero[nodes], 0)]),
        )


def lookback(graph: PlantGraph) -> int:
    return max(HISTORY, 3 * graph.horizon + 2)


def _lagged(window: torch.Tensor) -> np.ndarray:
    """(row, node, lag) from (row, time, node)."""
    lagged = window.cpu().numpy()[:, ::-1].mT
    return np.ascontiguousarray(lagged, bool if lagged.dtype == bool else float)


def _encoded(values: Table, codes: Table) -> Table:
    if np.isnan(codes).all():
        return values
    return np.where(np.isnan(codes)[..., None], values, abs(values - codes[..., None]) < 1e-4)


def _unchanged(values: Table, known: Flags) -> Flags:
    return (values[..., 1:] == values[..., :-1]) & known[..., 1:] & known[..., :-1]
