"""The tables in the data, each with its columns' roles and, once read, its times."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stgraph.errors import StgraphError
from stgraph.io.read_log import ReadLog
from stgraph.io.sources.discovery import Data, open_grids
from stgraph.io.sources.grids import Grid, Sheet
from stgraph.io.sources.headings import is_heading
from stgraph.io.sources.labels import Label, find_labels
from stgraph.io.sources.layout import Layout, find_layout
from stgraph.io.sources.quality import QualityFlags
from stgraph.io.sources.roles import Roles, find_decimal, find_roles
from stgraph.io.times import NO_TIME, Times
from stgraph.plant.names import fold
from stgraph.plant.plant import MACHINE, RUN
from stgraph.plant.sources import DataSettings, Format


@dataclass(eq=False)
class TimeColumn:
    """Cells are gathered while the table is read, and become times when every table has been seen."""

    cells: list[pa.Array] = field(default_factory=list)
    rows: list[NDArray[np.int64]] = field(default_factory=list)  # how many rows of data each cell stands for
    times: Times = field(default_factory=lambda: np.zeros(0, np.int64))
    later: Times | None = None  # where daylight saving gives a time two meanings
    size: int = 0


@dataclass(eq=False)
class SourceTable:
    name: str
    path: Path | None
    grid: Grid
    layout: Layout
    roles: Roles
    settings: Format
    decimal: str | None
    time: TimeColumn = field(default_factory=TimeColumn)
    reports: dict[str, TimeColumn] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)  # from its own spelling to the one that all tables share
    labels: list[Label] = field(default_factory=list)
    restarts: list[int] = field(default_factory=list)  # the times at which a count that stands for time starts again
    flags: dict[tuple[int, ...], QualityFlags] = field(default_factory=dict)  # by the columns that hold them
    zone: tzinfo | None = None
    offsets: dict[int, int] = field(default_factory=dict)  # as written, by time, on both sides of each change
    clock: bool = True  # its rows have times, if only since the start or of the day
    dated: bool = True
    machine: str = ""  # of a fleet; none if all its machines share the table

    @property
    def aligned(self) -> bool:
        """Whether it is marked as a table of `check`, whose rows are whole steps already."""
        return self.settings.runs == RUN

    def span(self) -> tuple[int, int]:
        times = self.time.times[self.time.times != NO_TIME]
        return (int(times.min()), int(times.max())) if len(times) else (0, 0)


def find_tables(data: Data, settings: DataSettings, reports: set[str], read_log: ReadLog) -> list[SourceTable]:
    """Only the first rows of each file are looked at. `reports` are the folded names of report-time columns."""
    tables: list[SourceTable] = []
    empty = []
    for path, given, grids in open_grids(data, settings):
        found = [table for grid in grids for table in _tables(path, grid, given, reports)]
        if len(grids) > 1 and not given.sheet:
            found = _data_sheets(found)
        tables += found
        empty += [] if found else [str(path or grids[0].name)]
    if not tables:
        raise StgraphError(f"{empty[0]} holds no rows of data" if empty else "no data was given")
    for name in empty:
        read_log.warn(f"{name} holds no rows of data, and is left out")
    paths = [table.path for table in tables if table.path]
    for source in settings.sources:
        if paths and not any(map(source.matches, paths)):
            read_log.warn(f"no file matches {', '.join(source.files)} under `sources`")
    tables = _without_notes(tables, read_log)
    _check_widths(tables)
    names: dict[str, dict[str, int]] = {}
    for table in tables:
        _name_columns(table, len(tables) > 1, read_log)
        for label in table.labels:  # numbered alike in all tables
            label.names = names.setdefault(label.key, label.names)
    return tables


def _tables(path: Path | None, grid: Grid, settings: Format, reports: set[str]) -> list[SourceTable]:
    header = grid.head[0] if grid.head else []
    fleet = MACHINE if settings.fleet and header[1:2] == [MACHINE] else settings.fleet
    if RUN in header:
        settings = Format(zone=settings.zone, tag="none", quality="none", runs=RUN, fleet=fleet)
        reports = set(map(fold, header[header.index(RUN) + 1 :]))
    elif _is_aligned_table(grid, settings):
        settings = Format(zone=settings.zone, fleet=fleet)
    elif settings.fleet in ("files", "folders") and not path and MACHINE in header:  # a DataFrame has no other name
        settings = settings.model_copy(update={"fleet": MACHINE})
    if not (layout := find_layout(grid, settings)):
        return []
    found, decimal = find_roles(layout, settings, reports, grid.name), find_decimal(layout, settings, grid.name)
    labels = [find_labels(layout, roles, settings.runs) for roles in found]
    # A folder may hold thousands of files, whose first rows are of no more use.
    grid.head, layout = [], replace(layout, sample=layout.sample[:1])
    names = [f"{grid.name}, table {number + 1}" if len(found) > 1 else grid.name for number in range(len(found))]
    return [
        SourceTable(name, path, grid, layout, roles, settings, decimal, labels=labelled)
        for name, roles, labelled in zip(names, found, labels, strict=True)
        if roles.values
    ]


def _is_aligned_table(grid: Grid, settings: Format) -> bool:
    """Whether this is a plain table such as stgraph writes, rather than the export that the settings describe."""
    header = [fold(name) for name in grid.head[0]] if grid.head else []
    named = [fold(name) for name in (*settings.time, settings.tag) if name]
    stamped = header[:1] == ["time"] and len(grid.head) > 1 and "".join(grid.head[1][:1])[10:11] == "T"
    return stamped and (not set(named) <= set(header) or bool(settings.names) or settings.header not in (None, 1))


def _data_sheets(tables: list[SourceTable]) -> list[SourceTable]:
    """The sheets with a clock, or else the largest, which leaves out covers and notes."""
    if clocked := [table for table in tables if table.roles.time and len(table.layout.sample[0]) > 1]:
        return clocked
    largest = max(tables, key=lambda table: isinstance(table.grid, Sheet) and len(table.grid.rows), default=None)
    return [table for table in tables if largest and table.layout.names == largest.layout.names]


def _without_notes(tables: list[SourceTable], read_log: ReadLog) -> list[SourceTable]:
    """A folder of data often has a list of tags or a note beside it."""
    clocked = [table for table in tables if table.roles.time]
    kept = clocked or [table for table in tables if "number" in table.layout.kinds] or tables
    for table in tables:
        if table not in kept:
            read_log.warn(f"{table.name} has no {'time column' if clocked else 'numbers'}, and is left out")
    return kept


def _check_widths(tables: list[SourceTable]) -> None:
    headless = [table for table in tables if not any(table.layout.names) and len(table.roles.values) > 1]
    for table in headless:
        if table.layout.width != headless[0].layout.width:
            widths = " and ".join(f"{each.name} has {each.layout.width}" for each in (headless[0], table))
            raise StgraphError(f"tables without a header must have the same columns, but {widths}")


def _name_columns(table: SourceTable, several: bool, read_log: ReadLog) -> None:
    values, names = table.roles.values, table.layout.names
    if table.roles.tag is not None:
        return
    readings = [place for place in values if not is_heading("unit", names[place])]
    if (
        several
        and table.path
        and len(readings) == 1
        and table.name == table.grid.name
        and table.settings.fleet != "files"
    ):
        (place,) = readings
        if not names[place] or is_heading("value", names[place]):  # a file, or a sheet, for each tag
            table.roles.values = {place: table.grid.title}
            return
    seen: Counter[str] = Counter()
    for place, name in values.items():
        seen[name] += 1
        if seen[name] > 1:
            values[place] = f"{name} ({seen[name]})"
            read_log.warn(f"{table.name} has the column {name!r} again; that one is read as {values[place]!r}")
