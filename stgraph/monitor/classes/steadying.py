"""Readings with their spikes and dropouts taken out. Each row uses only itself and the rows before it in its run."""

import numpy as np
from numpy.typing import NDArray

from stgraph.data.recording import Rows, Table, last_known_rows

READINGS = 5  # so two spikes close together do no harm, and a step shows at its third reading
CELLS_AT_ONCE = 200_000
ONE_WAY = 0.9


def steady(values: Table, run_start: Rows, hold: int) -> Table:
    """The median of each column's last few readings, of those at most `hold` rows old; NaN where there is none."""
    oldest = np.maximum(run_start, np.arange(len(values)) - hold)[:, None]
    width = max(1, CELLS_AT_ONCE // len(values))
    blocks = (np.ascontiguousarray(values[:, first : first + width]) for first in range(0, values.shape[1], width))
    return np.hstack([_recent_median(block, oldest) for block in blocks])


def _recent_median(values: Table, oldest: Rows) -> Table:
    newest, columns = last_known_rows(np.isfinite(values)), np.arange(values.shape[1])
    rows, recent = newest, np.empty((*values.shape, READINGS))
    for back in range(READINGS):
        recent[..., back] = np.where(rows >= oldest, values[rows, columns], np.nan)
        rows = np.where(rows > 0, newest[np.maximum(rows - 1, 0), columns], -1)
    recent.sort()
    count = np.isfinite(recent).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(recent, middle, -1)[..., 0] for middle in ((count - 1) // 2, count // 2))
    return (low + high) / 2


def changes(values: Table, run_start: Rows) -> Table:
    """Each reading less the one in the row before."""
    first = (run_start == np.arange(len(values)))[:, None]
    return np.where(first, np.nan, np.diff(values, axis=0, prepend=np.nan))


def counters(values: Table, run_start: Rows) -> NDArray[np.bool_]:
    """The columns that keep moving one way, such as the length on a drum. Their level says nothing; their rate does."""
    steps = changes(values, run_start)
    up, down = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return (np.maximum(up, down) > ONE_WAY * (up + down)) & (up + down > np.isfinite(steps).sum(axis=0) / 2)
