"""Files or DataFrames to a Recording."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stgraph.data.aligned import Aligned
from stgraph.data.recording import Recording
from stgraph.data.views import record
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.plant.plant import Plant

Source = str | Path | pd.DataFrame
Data = Source | Sequence[Source]


def read(plant: PlantFile | Plant, data: Data) -> Recording:
    """Read history. A `Plant` keeps the sensors that it has; a `PlantFile` takes those that its patterns match."""
    return record(align(plant, data))


def align(plant: PlantFile | Plant, data: Data) -> Aligned:
    frame = data if isinstance(data, pd.DataFrame) else pd.read_csv(data[0] if isinstance(data, list) else data)
    frame = frame.set_index(pd.to_datetime(frame["time"], format="ISO8601")).drop(columns="time")
    bound = plant if isinstance(plant, Plant) else bind(plant, frame.columns)
    frame = frame[bound.sensors].resample(bound.step, closed="right", label="right").mean()
    present = np.flatnonzero(frame.notna().any(axis=1))
    runs = np.split(present, np.flatnonzero(np.diff(present) > bound.max_gap + 1) + 1)
    rows = [np.arange(run[0], run[-1] + 1) for run in runs]
    frame = frame.iloc[np.concatenate(rows)]
    run = np.repeat(np.arange(len(rows)), [len(part) for part in rows])
    return Aligned(bound, frame.index, run, np.ascontiguousarray(frame.to_numpy(float)))
