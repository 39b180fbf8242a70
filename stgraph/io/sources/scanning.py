"""One pass over a grid, which sets each tag's cells aside in pieces."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stgraph.errors import StgraphError
from stgraph.io.read_log import ReadLog
from stgraph.io.sources import cells
from stgraph.io.sources.discovery import readable
from stgraph.io.sources.grids import Batch, Request
from stgraph.io.sources.headings import is_heading
from stgraph.io.sources.layout import MAX_COLUMNS
from stgraph.io.sources.machines import MachineNames, MachineTables
from stgraph.io.sources.quality import QualityFlags
from stgraph.io.sources.spill import SpillBuffer, StoredArray
from stgraph.io.sources.tables import SourceTable, TimeColumn
from stgraph.plant.names import fold

Places = range | StoredArray
"""Which cells of a time column some samples have."""


class Piece(NamedTuple):
    table: SourceTable
    at: Places
    values: StoredArray
    words: StoredArray | None
    flags: tuple[QualityFlags, StoredArray] | None
    reports: dict[str, Places]
    labels: dict[str, StoredArray]


@dataclass(eq=False)
class TagPieces:
    pieces: list[Piece] = field(default_factory=list)
    vocabulary: cells.Vocabulary = field(default_factory=cells.Vocabulary)


class Scanner:
    def __init__(self, spill: SpillBuffer, read_log: ReadLog, trained: dict[str, list[str]]) -> None:
        self.spill, self.read_log, self.trained = spill, read_log, trained
        self.flags: dict[str, QualityFlags] = {}
        self.series: dict[str, TagPieces] = {}
        self.spellings: dict[str, list[str]] = {}

    def enrol(self, table: SourceTable, names: list[str]) -> None:
        """Names that differ between tables only in letter case or spaces are one tag; within a table they are two."""
        taken = set(table.tags.values())
        for name in sorted(dict.fromkeys(names), key=lambda name: name not in self.series):
            if name in table.tags:
                continue
            known = self.spellings.setdefault(fold(name), [])
            shared = name if name in self.series else next((each for each in known if each not in taken), name)
            if shared not in self.series:
                self.series[shared] = TagPieces()
                known.append(name)
            table.tags[name] = shared
            taken.add(shared)
        if len(self.series) > MAX_COLUMNS:
            raise StgraphError(f"{table.name}: the data may hold {MAX_COLUMNS:,} different tags at most")

    def scan(self, tables: list[SourceTable], machines: MachineNames) -> list[SourceTable]:
        """Read the tables that share a grid. Gives them back, with a table for each machine that one of them names."""
        first = tables[0]
        request = Request(first.layout.start, first.layout.width, [], decimal=first.decimal)
        for table in tables:
            roles = table.roles
            roles.quality = {place: flags for place, flags in roles.quality.items() if place in roles.values}
            flags = {place for places in roles.quality.values() for place in places}
            request.text.update(roles.time, flags - roles.doubtful, roles.reports.values())
            request.text.update(place for place in (roles.tag, roles.machine) if place is not None)
            request.columns += [*roles.values, *flags, *(label.place for label in table.labels)]
            table.reports = {name: TimeColumn() for name in roles.reports}
            self._enrol_flags(table)
        if not first.roles.time and first.layout.kinds[0] == "number":
            request.columns.append(0)  # where a row of totals has its label
        request.columns = sorted({*request.columns, *request.text})
        request.numbers = {place for place in request.columns if first.layout.kinds[place] == "number"}
        fleets = {
            each: MachineTables(each, machines, self.read_log) for each in tables if each.roles.machine is not None
        }
        with readable(first.grid.name):
            for batch in first.grid.batches(request):
                for table in tables:
                    for own, rows in fleets[table].split(batch) if table in fleets else [(table, batch)]:
                        (self._wide if table.roles.tag is None else self._long)(own, rows)
        if request.ragged:
            self.read_log.drop(first.name, "not as many cells as columns", len(request.ragged), request.ragged[0])
        if request.unfinished:
            self.read_log.drop(first.name, "an unfinished last line", 1, request.unfinished)
        return [own for table in tables for own in (fleets[table].tables.values() if table in fleets else [table])]

    def _enrol_flags(self, table: SourceTable) -> None:
        """A table's columns of flags are of one system, and so are those of other tables with the same headings."""
        names, told, doubtful = table.layout.names, table.settings.good, table.roles.doubtful
        columns = sorted(set(table.roles.quality.values()))
        sure = [places[0] for places in columns if places[0] not in doubtful]
        for places in columns:
            first = places[0] if places[0] in doubtful else sure[0]
            key = ", ".join([*(names[place] for place in (*table.roles.time, first)), *told])
            flags = QualityFlags(names[first], told, self.trained.get(key, []), table.name, first in doubtful)
            table.flags[places] = self.flags.setdefault(key, flags)

    def _wide(self, table: SourceTable, batch: Batch) -> None:
        roles = table.roles
        if not roles.time and 0 in batch and table.layout.kinds[0] == "number":
            batch = self._without_totals(table, batch)
        stamps = _stamps(table, batch) if roles.time else pa.nulls(len(batch[next(iter(roles.values))]))
        at = _add_rows(table.time, stamps)
        reports: dict[str, Places] = {
            n: _add_rows(table.reports[n], batch[place]) for n, place in roles.reports.items()
        }
        flags = {p: (each, self.spill.put(_flags(table, batch, p))) for p, each in table.flags.items()}
        labels = {label.key: self.spill.put(label.encode(batch[label.place])) for label in table.labels}
        blank = np.arange(len(at))  # the rows that have held nothing so far
        for place, name in roles.values.items():
            series = self.series[table.tags[name]]
            parsed = cells.parse(batch[place], table.decimal, f"{table.name}, column {name!r}")
            words = None if parsed.places is None else series.vocabulary.encode(parsed.words, parsed.places)
            if len(blank):
                blank = blank[np.isnan(parsed.values[blank]) & (words is None or words[blank] == 0)]
            stored = self.spill.put(parsed.values), None if words is None else self.spill.put(words)
            series.pieces.append(Piece(table, at, *stored, flags.get(roles.quality.get(place, ())), reports, labels))
        table.time.rows.append(1 - np.bincount(blank, minlength=len(at)))

    def _without_totals(self, table: SourceTable, batch: Batch) -> Batch:
        labels, places = cells.distinct(batch[0]) if pa.types.is_string(batch[0].type) else ([], np.zeros(0, int))
        totals = np.isin(
            places, [n for n, label in enumerate(labels) if label[:1].isalpha() and is_heading("total", label)]
        )
        if not totals.any():
            return batch
        self.read_log.drop(table.name, "a row of totals", int(totals.sum()))
        return {place: column.filter(~totals) for place, column in batch.items()}

    def _long(self, table: SourceTable, batch: Batch) -> None:
        roles = table.roles
        assert roles.tag is not None
        (place,) = roles.values
        tags, tag = cells.distinct(batch[roles.tag])
        self.enrol(table, [name for name in tags if name])
        # Cells that differ only in padding are one tag.
        first = {name: code for code, name in reversed(list(enumerate(tags)))}
        tag = np.array([first[name] for name in tags], np.min_scalar_type(len(tags)))[tag]
        parsed = cells.parse(batch[place], table.decimal, f"{table.name}, column {table.layout.names[place]!r}")
        at = _add_distinct(table.time, _stamps(table, batch))
        filled = ~np.isnan(parsed.values) | (tag != first.get("", -1))
        table.time.rows.append(
            np.bincount(at[filled] - at.min(initial=table.time.size), minlength=len(table.time.cells[-1]))
        )
        reports = {name: _add_distinct(table.reports[name], batch[column]) for name, column in roles.reports.items()}
        flags = [(each, _flags(table, batch, places)) for places, each in table.flags.items()]
        groups = np.split(np.argsort(tag, kind="stable"), np.cumsum(np.bincount(tag, minlength=len(tags)))[:-1])
        put, labels = self.spill.put, {label.key: label.encode(batch[label.place]) for label in table.labels}
        for name, rows in zip(tags, groups, strict=False):
            if not name:
                self.read_log.drop(table.name, "no tag", int(filled[rows].sum()))
            elif len(rows):
                series = self.series[table.tags[name]]
                words = (
                    None if parsed.places is None else put(series.vocabulary.encode(parsed.words, parsed.places[rows]))
                )
                reported: dict[str, Places] = {column: put(places[rows]) for column, places in reports.items()}
                flagged = next(((each, put(codes[rows])) for each, codes in flags), None)
                labelled = {key: put(codes[rows]) for key, codes in labels.items()}
                samples = put(at[rows]), put(parsed.values[rows])
                series.pieces.append(Piece(table, *samples, words, flagged, reported, labelled))


def _flags(table: SourceTable, batch: Batch, places: tuple[int, ...]) -> cells.Codes:
    return table.flags[places].encode({table.layout.names[place]: batch[place] for place in places})


def _stamps(table: SourceTable, batch: Batch) -> pa.Array:
    if len(table.roles.time) == 1:
        return batch[table.roles.time[0]]
    day, clock = (cells.as_strings(batch[place]) for place in table.roles.time)
    # Log sheets give the date once, on the first row of each day.
    day = pc.fill_null_forward(pc.replace_substring_regex(day, r"[T ]0?0:00[:0.]*$", ""))
    return pc.binary_join_element_wise(day, clock, " ")


def _add_rows(column: TimeColumn, stamps: pa.Array) -> range:
    column.cells.append(stamps)
    column.size += len(stamps)
    return range(column.size - len(stamps), column.size)


def _add_distinct(column: TimeColumn, stamps: pa.Array) -> np.ndarray:
    """A long table repeats each time for every tag; it is kept once."""
    encoded = pc.dictionary_encode(stamps, null_encoding="encode")
    return encoded.indices.to_numpy() + np.int32(_add_rows(column, encoded.dictionary).start)
