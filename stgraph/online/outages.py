"""While a target's driver has no readings, the blend learns to do without it. That must end when the driver is back."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from stgraph.arrays import Flags, Rows, Table
from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.online.blend import AdaptiveBlend
from stgraph.online.series import Selection

BLANK_ROWS = 3  # fewer in a row are bridged by the reading before them
SELDOM = 0.05  # of the training rows; the trained members are used to a sensor that is out more often


@dataclass(eq=False)
class Drivers:
    drives: Flags  # (sensor, target)

    @classmethod
    def fit(cls, graph: PlantGraph, selection: Selection, batch: GraphBatch) -> Self:
        drives = graph.adjacency.numpy()[:, np.array(graph.targets)[selection.places]] > 0
        given = np.array(graph.controls + graph.known, np.int64)
        drives[given[selection.inputs].T, np.arange(len(selection.places))] = True
        return cls(drives & (_out(batch.mask).mean(axis=0) < SELDOM)[:, None])

    def out(self, batch: GraphBatch) -> Flags:
        """(row, target): whether one is out, or was a horizon before."""
        earlier = batch.mask[:, : -batch.controls.shape[1]]
        out = (_out(batch.mask) | _out(earlier)) & ~_out(earlier).all(axis=1, keepdims=True)  # not before a run
        some = out.any(axis=0)
        return out[:, some] @ self.drives[some]


def _out(mask: Tensor) -> Flags:
    return ~mask[:, -BLANK_ROWS:].any(dim=1).cpu().numpy()


@dataclass(eq=False)
class OutageBlend:
    """From the first outage on there are two blends. One learns from every row, and forecasts only in outages."""

    every_row: AdaptiveBlend
    other_rows: AdaptiveBlend | None = None

    def forget(self, rows: float) -> None:
        for blend in filter(None, (self.every_row, self.other_rows)):
            blend.forget(rows)

    def __call__(self, members: Table, outcomes: Table, ticks: Rows, out: Flags) -> Table:
        """As `AdaptiveBlend`, given where a driver is `out` (row, target)."""
        if self.other_rows is None and (out[:, None] & np.isfinite(outcomes)).any():
            self.other_rows = copy.deepcopy(self.every_row)
        blended = self.every_row(members, outcomes, ticks)
        if self.other_rows is None:
            return blended
        return np.where(
            out[:, None], blended, self.other_rows(members, np.where(out[:, None], np.nan, outcomes), ticks)
        )
