"""Every tag's samples, read once and handed out a tag at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from datetime import timedelta, tzinfo
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import last_known_rows
from stgraph.errors import StgraphError
from stgraph.formatting import naturally_sorted
from stgraph.io.calendar import Calendar
from stgraph.io.read_log import ReadLog
from stgraph.io.sources.cells import Codes
from stgraph.io.sources.discovery import Data
from stgraph.io.sources.headings import report_heading
from stgraph.io.sources.labels import Label
from stgraph.io.sources.machines import MachineNames, name_machines
from stgraph.io.sources.scanning import Piece, Places, Scanner, TagPieces
from stgraph.io.sources.spill import SpillBuffer, StoredArray
from stgraph.io.sources.strays import drop_strays
from stgraph.io.sources.tables import SourceTable, TimeColumn, find_tables
from stgraph.io.sources.timing import moved, set_times
from stgraph.io.times import NO_TIME, Times, in_file_order, zone_with
from stgraph.plant.names import fold
from stgraph.plant.sources import DataSettings
from stgraph.progress import progress

NO_CLOCK_STEP = timedelta(minutes=1)


@dataclass(frozen=True, eq=False)
class Timeline:
    """Times in order, shared by the columns of a wide table. `order` picks the samples that go with them."""

    times: Times
    order: NDArray[np.int64] | slice
    repeats: bool

    @classmethod
    def of(cls, times: Times) -> Self:
        if len(times) and times[0] != NO_TIME and (times[1:] > times[:-1]).all():
            return cls(times, slice(None), False)
        order = np.argsort(times, kind="stable")[(times == NO_TIME).sum() :]
        return cls(times[order], order, not np.diff(times[order]).all())


@dataclass(frozen=True, eq=False)
class Tag:
    """One sensor's cells in time order. `values` is NaN where a cell is blank or holds one of `words`."""

    timeline: Timeline
    values: NDArray[np.float64]
    words: list[str]
    codes: Codes | None  # each cell's place in `words`; 0 for none
    bad: NDArray[np.bool_] | None  # by its quality flag


class TagStore:
    """Opening looks at the first rows of each file; `read` goes through the rest. Use it in a `with` block."""

    def __init__(
        self, data: Data, settings: DataSettings, reports: Iterable[str] = (), machine: str | None = None
    ) -> None:
        """Of a fleet, `machine` is the only one that is wanted."""
        self.settings, self.read_log = settings, ReadLog()
        self.tables = find_tables(data, settings, set(map(fold, reports)), self.read_log)
        self.zone: tzinfo | None = None
        self.date_order: str | None = None
        self._spill = SpillBuffer()
        self._scanner = Scanner(self._spill, self.read_log, settings.good_in_training or {})
        self._timelines: dict[tuple, Timeline] = {}
        self._moves: tuple[Label, NDArray[np.int64], Calendar] | None = None
        self._machine_names, self._asked = MachineNames(settings.machines_in_training or []), machine
        if settings.is_fleet:
            name_machines(self.tables, self._machine_names, settings, machine)
        for table in self.tables:
            if table.roles.tag is None:
                self._scanner.enrol(table, list(table.roles.values.values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._spill.close()

    @property
    def names(self) -> list[str]:
        """The tags of long tables are known only after `read`."""
        return list(self._scanner.series)

    @property
    def all_named(self) -> bool:
        return all(table.roles.tag is None for table in self.tables)

    def read(
        self, wanted: Callable[[str], bool] = bool, step: timedelta = NO_CLOCK_STEP, near: int | None = None
    ) -> None:
        """Rows without a clock are a `step` apart. Of two ways to read the dates, the one `near` a time is taken."""
        for table in self.tables:
            if table.roles.tag is None:
                table.roles.values = {p: name for p, name in table.roles.values.items() if wanted(table.tags[name])}
        unread, self.tables = [table for table in self.tables if table.roles.values], []
        with progress("Reading", len(unread) if len(unread) > 1 else None) as update:
            for done, (_, tables) in enumerate(groupby(unread, lambda table: table.grid)):
                self.tables += self._scanner.scan(list(tables), self._machine_names)
                update(done + 1)
        if unread and self.settings.is_fleet and not any(table.machine for table in self.tables):
            raise StgraphError(f"no row of the data names its machine, under {self.settings.fleet!r}")
        if not self.names:
            raise StgraphError(f"{self.tables[0].name} names no tags; if it has a column for each, set `tag: none`")
        self.zone, self.date_order = set_times(self.tables, self.settings, step, self.read_log, near)
        for own in self._tables_by_machine().values():
            drop_strays(own, self._places_by_tag, self.read_log)
        if not self.all_named:
            self._forget_labels()

    def _tables_by_machine(self) -> dict[str, list[SourceTable]]:
        tables = naturally_sorted(self.tables, key=attrgetter("machine")) if self.settings.is_fleet else self.tables
        return {machine: list(own) for machine, own in groupby(tables, attrgetter("machine"))}

    @cached_property
    def machines(self) -> dict[str, Self]:
        """After `read`, a store for each machine of a fleet: its own tables, and the shared ones while it logged."""
        tables = self._tables_by_machine()
        shared, pieces = tables.pop("", []), defaultdict(list)
        for name, series in self._scanner.series.items():
            for piece in series.pieces:
                pieces[piece.table].append((name, piece))
            if len({bool(piece.table.machine) for piece in series.pieces}) > 1:
                table = next(piece.table for piece in series.pieces if not piece.table.machine)
                raise StgraphError(f"{table.name} has {name!r}, as the machines do, but does not say whose it is")
        if self._asked:
            machine = self._machine_names.among(list(tables), self._asked)
            tables = {machine: tables[machine]}
        stores = {}
        for machine, own in tables.items():
            store = stores[machine] = copy(self)
            cut = {table: _during(table, own) for table in shared}
            store.tables, store.read_log, store._timelines = [*own, *cut.values()], ReadLog(), {}
            store._scanner = scanner = copy(self._scanner)
            scanner.series = {name: TagPieces([], each.vocabulary) for name, each in scanner.series.items()}
            for table in (*own, *shared):
                for name, piece in pieces[table]:
                    scanner.series[name].pieces.append(piece._replace(table=cut.get(table, table)))
        return stores

    def find_zone(self) -> None:
        """Where times are written with a summer and a winter offset, take a zone that changes as they do."""
        offsets = {time: east for table in self.tables for time, east in table.offsets.items()}
        if len(set(offsets.values())) > 1 and not self.settings.zone and (zone := zone_with(offsets)):
            self.read_log.notes.append(
                f"The offsets change as in {zone}, so rows follow that clock; `zone` names another."
            )
            self.zone = zone
        for table in self.tables:
            table.offsets = {}

    def _forget_labels(self) -> None:
        """What stands in the tag column of a footer or a repeated header is no tag."""
        for name in self.names:
            pieces = self.pieces([name])
            if 0 < sum(piece.values.length for piece in pieces) < 100 and not len(self.timeline(pieces).times):
                del self._scanner.series[name]
                self._scanner.spellings[fold(name)].remove(name)

    def spellings(self, name: str) -> list[str]:
        """The tag of this name, or else those that differ from it only in letter case or spaces."""
        return [name] if name in self._scanner.series else self._scanner.spellings.get(fold(name), [])

    def pieces(self, names: list[str], table: SourceTable | None = None) -> list[Piece]:
        """Of all tables, or of one."""
        series = self._scanner.series
        pieces = [piece for name in names if name in series for piece in series[name].pieces]
        return pieces if table is None else [piece for piece in pieces if piece.table is table]

    def timeline(self, pieces: list[Piece]) -> Timeline:
        key = tuple(map(attrgetter("table", "at"), pieces))
        if key not in self._timelines:
            runs = groupby(pieces, lambda piece: piece.table)
            times = np.concatenate([self._times(table.time, [piece.at for piece in run]) for table, run in runs])
            times = self._moved(times, pieces)
            # The tags of a long table are usually logged together, too.
            alike = (each for each in self._timelines.values() if isinstance(each.order, slice))
            timeline = next((each for each in alike if np.array_equal(each.times, times)), None) or Timeline.of(times)
            self._timelines = dict(list(self._timelines.items())[-3:]) | {key: timeline}
        return self._timelines[key]

    def forget_timelines(self) -> None:
        self._timelines.clear()

    def labels(self, pieces: list[Piece], label: Label) -> NDArray[np.int64]:
        """Each sample's place in `label.names`, in the order of the files. A blank is the label above it."""
        codes = np.concatenate([self._codes(piece.labels.get(label.key), piece) for piece in pieces], dtype=np.int64)
        return codes if codes.all() else codes[last_known_rows(codes > 0).clip(0)]

    def move(self, label: Label, steps: NDArray[np.int64], calendar: Calendar) -> None:
        """From now on, the samples of each of `label.names` come so many steps later."""
        self._moves = label, steps, calendar
        self.forget_timelines()

    def _moved(self, times: Times, pieces: list[Piece]) -> Times:
        if not self._moves:
            return times
        label, steps, calendar = self._moves
        return moved(times, steps[self.labels(pieces, label)], calendar)

    def _times(self, column: TimeColumn, places: list[Places]) -> Times:
        at = self._places(places)
        return column.times[at] if column.later is None else in_file_order(column.times[at], column.later[at])

    def _places(self, places: list[Places]) -> NDArray[np.int64]:
        stored = [each for each in places if isinstance(each, StoredArray)]
        rows = [np.arange(each.start, each.stop) for each in places if isinstance(each, range)]
        return self._spill.get(stored) if stored else np.concatenate(rows)

    def _places_by_tag(self, table: SourceTable) -> Iterator[NDArray[np.int64]]:
        places = ([piece.at for piece in self.pieces([tag], table)] for tag in table.tags.values())
        return map(self._places, filter(None, places))

    def values(self, pieces: list[Piece]) -> NDArray[np.float64]:
        """In the order of their `timeline`."""
        return self._spill.get([piece.values for piece in pieces])[self.timeline(pieces).order]

    def tag(self, names: list[str]) -> Tag:
        """The samples of a sensor that goes by any of these names."""
        pieces = self.pieces(names)
        timeline, words, codes, bad = self.timeline(pieces), [""], None, None
        if any(piece.words for piece in pieces):
            parts = []
            for series in (self._scanner.series[name] for name in names if self.pieces([name])):
                own = np.concatenate([self._codes(piece.words, piece) for piece in series.pieces])
                parts.append(np.where(own > 0, own + (len(words) - 1), 0))
                words += series.vocabulary.words[1:]
            codes = np.concatenate(parts)[timeline.order] if len(words) > 1 else None
        if any(piece.flags for piece in pieces):
            bad = np.concatenate(list(map(self._bad, pieces)))[timeline.order]
        return Tag(timeline, self.values(pieces), words, codes, bad)

    def _bad(self, piece: Piece) -> NDArray[np.bool_]:
        if not piece.flags:
            return np.zeros(piece.values.length, bool)
        flags, stored = piece.flags
        return flags.bad.take(self._spill.get([stored]))

    def good_flags(self) -> dict[str, list[str]]:
        """The flags that were found to be good, by the headings of their tables."""
        return {key: sorted(each.good) for key, each in self._scanner.flags.items() if each.found}

    def _codes(self, stored: StoredArray | None, piece: Piece) -> Codes:
        return self._spill.get([stored]) if stored else np.zeros(piece.values.length, np.int16)

    def report_times(self, names: list[str], column: str) -> Times:
        """When each sample of `tag(names)` became known."""
        pieces, times = self.pieces(names), []
        for piece in pieces:
            if (key := fold(report_heading(names[-1]) if piece.table.aligned else column)) not in piece.reports:
                raise StgraphError(
                    f"{piece.table.name} has no column {column!r}, which says when {names[0]!r} was reported"
                )
            times.append(self._times(piece.table.reports[key], [piece.reports[key]]))
        return self._moved(np.concatenate(times), pieces)[self.timeline(pieces).order]


def _during(shared: SourceTable, own: list[SourceTable]) -> SourceTable:
    """Without the times before a machine's first row and after its last."""
    (first, _), (_, last) = np.sort([table.span() for table in own], axis=0)[[0, -1]]
    outside, column = (shared.time.times < first) | (shared.time.times > last), shared.time
    later = None if column.later is None else np.where(outside, NO_TIME, column.later)
    return replace(shared, time=replace(column, times=np.where(outside, NO_TIME, column.times), later=later))
