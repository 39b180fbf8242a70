"""First-order-plus-dead-time (FOPDT) filters of the inputs: the terms that a soft sensor is made of."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np

from stgraph.arrays import Rows, Table


@dataclass(frozen=True, eq=False)
class Terms:
    """Term i is input `source[i]` through exp(-dead_time s) / (time_constant s + 1), both in rows.

    The impulse responses end after `reach` rows and sum to one. So a term needs no state, and has its input's unit.
    """

    source: Rows
    dead_time: Rows
    time_constant: Table
    reach: int

    @classmethod
    def of_each(cls, inputs: int, filters: list[tuple[int, float]], reach: int) -> Self:
        """Every input through every (dead time, time constant)."""
        dead_time, time_constant = np.tile(np.transpose(filters), inputs)
        return cls(np.arange(inputs).repeat(len(filters)), dead_time.astype(np.int64), time_constant, reach)

    def with_some_of(self, other: Self, chosen: Rows) -> Self:
        names = ("source", "dead_time", "time_constant")
        source, dead_time, time_constant = (np.append(getattr(self, n), getattr(other, n)[chosen]) for n in names)
        return type(self)(source, dead_time, time_constant, self.reach)

    @cached_property
    def _distinct(self) -> tuple[Table, Rows]:
        filters, which = np.unique(np.stack([self.dead_time, self.time_constant]), axis=1, return_inverse=True)
        since = np.arange(self.reach)[:, None] - filters[0]
        responses = (since >= 0) * np.exp(-since.clip(0) / filters[1].clip(1e-3))
        return responses / responses.sum(axis=0), which

    @cached_property
    def step_responses(self) -> Table:
        """(lag, term)"""
        responses, which = self._distinct
        return responses.cumsum(axis=0)[:, which]

    def __call__(self, lagged: Any, xp: ModuleType = np) -> Any:
        """(row, term) from the inputs (row, lag, input). `xp` is NumPy, or torch for an ONNX export."""
        responses, which = self._distinct
        filtered = (xp.asarray(responses.T.copy()) @ lagged).reshape(len(lagged), -1)
        return filtered[:, xp.asarray(which * lagged.shape[2] + self.source)]
