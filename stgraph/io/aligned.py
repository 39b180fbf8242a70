"""Readings on the modelling clock, before anything has been cleaned or delayed."""

from dataclasses import dataclass, field

import pandas as pd

from stgraph.arrays import Rows, Table
from stgraph.io.read_log import ReadLog
from stgraph.plant.plant import Plant


@dataclass(frozen=True, eq=False)
class Aligned:
    """A column per sensor of `plant`, NaN where nothing was read. A row holds what was sampled up to its time.

    `reported` has, for each sensor with a report-time column, the row at which each row's reading became known:
    never an earlier row, and `len(times)` where that lies past the data or is not stated.
    """

    plant: Plant
    times: pd.DatetimeIndex
    run: Rows
    readings: Table
    read_log: ReadLog = field(default_factory=ReadLog)
    reported: dict[str, Rows] = field(default_factory=dict)
    run_names: list[str] = field(default_factory=list)  # by run number, where files or a column name the runs
    machine: pd.Categorical | None = None  # of each row of a fleet, in which one machine follows another
