"""Which rows train, validate and test."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pandas as pd

from stgraph.arrays import Rows, Table
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.io.parts import default_parts

Time: TypeAlias = str | pd.Timestamp | None


@dataclass(frozen=True)
class Fold:
    """Rows before `validation` train, those from there to `start` validate, and origins up to `stop` are tested.

    They are counted by `Recording.rank`, so each is one time for all the machines of a fleet.
    """

    validation: int
    start: int
    stop: int

    def tested_rows(self, recording: Recording) -> Recording:
        """The recording, cut where the horizon of this fold's last origin ends."""
        return recording.before(self.stop, max(recording.plant.horizons.values()))


def rolling_folds(
    recording: Recording, count: int = 1, validate_from: Time = None, test_from: Time = None
) -> list[Fold]:
    """7:1:2 unless dates say otherwise. The folds divide the test origins; each learns from all earlier rows."""
    start = _row(recording, test_from) if test_from is not None else default_test_start(recording)
    validation = _row(recording, validate_from) if validate_from is not None else start * 7 // 8
    if validate_from is not None and validation >= start:
        raise StgraphError(
            f"validation must start before the test rows do, at {recording.sorted_times[start - 1]} at the latest"
        )
    origins = np.unique(recording.rank[recording.origins(start)])
    if len(origins) < count or not len(recording.scored_origins(start)):
        raise StgraphError(
            f"too few rows to test on: the last {len(recording) - start} of {len(recording)} give {len(origins)} "
            f"origin(s) for {count} fold(s); each needs a known target, {recording.plant.horizon} more rows in its "
            "run and a measurement among them"
        )
    edges = [start, *(int(part[0]) for part in np.array_split(origins, count)[1:]), len(recording)]
    return [Fold(first - (start - validation), first, stop) for first, stop in pairwise(edges)]


def default_test_start(recording: Recording) -> int:
    start = default_parts(len(recording))["test"].start
    return recording.row_at(recording.sorted_times[start]) if len(recording.machines) > 1 else start


def by_time(losses: Table, recording: Recording, origins: Rows) -> Table:
    """A fleet's losses with one for each step, in time order, and the same mean. Machines may well err together."""
    if len(recording.machines) <= 1:
        return losses
    steps, place = np.unique(recording.ticks(origins), return_inverse=True)
    return np.bincount(place, losses) * len(steps) / len(losses)


def _row(recording: Recording, time: str | pd.Timestamp) -> int:
    row = recording.row_at(time)
    if not 0 < row < len(recording):
        first, last = recording.sorted_times[[0, -1]]
        raise StgraphError(f"cannot split at {time}: the data runs from {first} to {last}")
    return row
