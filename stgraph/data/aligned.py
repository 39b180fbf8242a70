"""Readings on the modelling clock, before anything has been cleaned or delayed."""

from dataclasses import dataclass

import pandas as pd

from stgraph.data.recording import Rows, Table
from stgraph.plant.plant import Plant


@dataclass(frozen=True, eq=False)
class Aligned:
    """A column per sensor of `plant`, NaN where nothing was read. A row holds what was sampled up to its time."""

    plant: Plant
    times: pd.DatetimeIndex
    run: Rows
    readings: Table
