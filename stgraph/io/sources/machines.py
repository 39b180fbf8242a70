"""Which machine of a fleet each table, or each row of one, belongs to."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from stgraph.arrays import Rows, last_known_rows
from stgraph.errors import StgraphError, nearest, some
from stgraph.files.paths import PACKED
from stgraph.io.read_log import ReadLog
from stgraph.io.sources.cells import as_strings
from stgraph.io.sources.grids import Batch
from stgraph.io.sources.labels import Label
from stgraph.io.sources.tables import SourceTable, TimeColumn
from stgraph.plant.names import fold
from stgraph.plant.sources import DataSettings

MAX_MACHINES = 2000
FOOTER_ROWS = 5  # so many rows with a name and no time are a footer, not a machine
UNNAMED = "unnamed"
NAMINGS: dict[str, list[Callable[[Path], str]]] = {
    "files": [lambda at: _title(at), lambda at: at.parent.name, lambda at: f"{at.parent.name}/{_title(at)}"],
    "folders": [lambda at: at.parent.name, lambda at: f"{at.parent.parent.name}/{at.parent.name}"],
}


class MachineNames:
    """One spelling for each machine. Letter case does not matter, nor do zeros before a known number."""

    def __init__(self, known: list[str]) -> None:
        self.known = known
        self._numbered = {name.lstrip("0"): name for name in known if name.isdecimal()}
        self._spellings = {fold(name): name for name in known}

    def __call__(self, written: str) -> str:
        if written.isdecimal():  # pandas and spreadsheets read 007 as 7, in the training data or in this
            self._spellings.setdefault(fold(written), self._numbered.get(written.lstrip("0"), written))
        # A table that we wrote has an apostrophe before a name that a spreadsheet would run.
        return self._spellings.setdefault(fold(written), written.removeprefix("'"))

    def among(self, machines: list[str], asked: str) -> str:
        if (machine := MachineNames(machines)(self(asked))) not in machines:
            raise StgraphError(f"the data has no machine {asked!r}; {nearest(asked, machines)}")
        return machine


def name_machines(tables: list[SourceTable], names: MachineNames, settings: DataSettings, asked: str | None) -> None:
    """Name the tables that are one machine's. The rest have a column of machines, or are shared by them all.

    Data that names no machine is that of the one `asked` for.
    """
    for kind in NAMINGS:
        _name_files(
            [each for each in tables if each.settings.fleet == kind and each.roles.machine is None], kind, names
        )
    if any(table.roles.machine is not None for table in tables):
        return
    if settings.fleet_column and not any(table.machine for table in tables):
        if not names.known and not asked:
            columns = some(filter(None, tables[0].layout.names), 8)
            raise StgraphError(
                f"the data has no column {settings.fleet!r}; `fleet` is files, folders or one of {columns}"
            )
        _name_files([table for table in tables if table.settings.fleet != "none"], "files", names)
        if not all(table.path and table.machine in names.known for table in tables if table.machine):
            return _rename(tables, names(asked or UNNAMED))
    if asked and not {names(asked), *names.known} & {table.machine for table in tables if table.path}:
        _rename(tables, names(asked))


def _rename(tables: list[SourceTable], machine: str) -> None:
    for table in tables:
        table.machine = table.machine and machine


def _name_files(tables: list[SourceTable], kind: str, names: MachineNames) -> None:
    """By the shortest part of their paths that tells them apart, or that gives the names which a model knows."""
    frames = list(dict.fromkeys(table.grid for table in tables if not table.path))
    paths = {table: table.path.absolute() for table in tables if table.path}
    count = len({path if kind == "files" else path.parent for path in paths.values()})
    options = [{table: naming(path) for table, path in paths.items()} for naming in NAMINGS[kind]]
    apart = [option for option in options if len(set(map(fold, option.values()))) == count] or options[:1]
    chosen = max(apart, key=lambda option: len(set(map(fold, names.known)) & set(map(fold, option.values()))))
    for table in tables:
        number = str(frames.index(table.grid) + 1) if len(frames) > 1 and not table.path else ""
        table.machine = names(chosen.get(table, number) or UNNAMED)


def _title(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() in PACKED else path.stem


class MachineTables:
    """A table with a column of machines, as a table for each. Its times are then read as if it had been a file."""

    def __init__(self, table: SourceTable, names: MachineNames, read_log: ReadLog) -> None:
        assert table.roles.machine is not None
        self.whole, self.names, self.read_log = table, names, read_log
        self.label = Label(table.roles.machine, table.layout.names[table.roles.machine], names_runs=False)
        self.tables: dict[str, SourceTable] = {}
        self.above = 0  # the last name so far, if names stand only at the head of their rows

    def split(self, batch: Batch) -> Iterator[tuple[SourceTable, Batch]]:
        codes, time = self._codes(batch), self.whole.roles.time
        if len(time) == 2:  # a log sheet gives the date once, on the row of whichever machine comes first
            batch = batch | {time[0]: pc.fill_null_forward(as_strings(batch[time[0]]))}
        machines = [self._machine(name) for name in self.label.names]
        first = {name: code for code, name in reversed(list(enumerate(machines)))}
        owner = np.array([first[name] for name in machines], np.uint16)[codes]
        order, counts = np.argsort(owner, kind="stable"), np.bincount(owner)
        batch = {place: column.take(order) for place, column in batch.items()}
        for machine, count, end in zip(machines, counts.tolist(), counts.cumsum().tolist(), strict=False):
            rows = {place: column[end - count : end] for place, column in batch.items()}
            if not machine:
                self._drop(rows)
            elif count > FOOTER_ROWS or (count and not (time and as_strings(rows[time[-1]]).null_count == count)):
                yield self._table(machine), rows
            else:
                self.read_log.drop(self.whole.name, "no time", count, machine)

    def _codes(self, batch: Batch) -> Rows:
        """A blank is the name above it only under merged cells: where most are blank, and no name comes twice."""
        codes = self.label.encode(batch[self.label.place]).astype(np.int64)
        if len(self.label.names) > MAX_MACHINES + 1:
            raise StgraphError(
                f"{self.whole.name}: the column {self.label.heading!r} has over {MAX_MACHINES:,} different names, "
                "which is more than a fleet may have"
            )
        named = codes[codes > 0]
        merged = not self.tables and len(named) < len(codes) / 2 and len(np.unique(named)) == len(named)
        if len(codes) and (self.above or (merged and codes[0])):
            codes = np.append(self.above, codes)
            codes = codes[last_known_rows(codes > 0)][1:]
            self.above = codes[-1]
        return codes

    def _machine(self, written: str) -> str:
        """None in a repeated header or a row of totals."""
        return "" if fold(written) in ("", self.label.key, "total") else self.names(written)

    def _drop(self, rows: Batch) -> None:
        filled = [as_strings(rows[place]).is_valid().to_numpy(False) for place in self.whole.roles.values]
        self.read_log.drop(self.whole.name, "no machine", int(np.any(filled, axis=0).sum()))

    def _table(self, machine: str) -> SourceTable:
        if machine not in self.tables:
            reports = {name: TimeColumn() for name in self.whole.reports}
            self.tables[machine] = replace(self.whole, machine=machine, time=TimeColumn(), reports=reports, offsets={})
        return self.tables[machine]
