"""Readings that cannot all be one sensor's: several at one time, or those of machines that take turns in a table."""

from dataclasses import dataclass
from itertools import compress
from typing import NoReturn

import numpy as np

from stgraph import formatting
from stgraph.arrays import Rows, Table
from stgraph.errors import StgraphError, some
from stgraph.io.sources.labels import MOST_MACHINES, Label
from stgraph.io.sources.scanning import Piece
from stgraph.io.sources.store import TagStore, Timeline
from stgraph.io.sources.tables import SourceTable
from stgraph.io.sources.timing import twelve_hour_clock, within_twelve_hours
from stgraph.io.times import DAY, HOUR, Times, spacing, to_index, wall_clock
from stgraph.plant.writing import flow

ASK = "under `data`, name the column of machines as `fleet` or that of runs as `runs`, or merge them with `runs: gaps`"


class SeveralMachines(StgraphError):
    """The data is a fleet's, and was read as one machine's."""

    heading = ""  # of the column that names them


@dataclass(frozen=True)
class ConflictSettings:
    few: int = 3  # so many conflicts are corrected values
    few_share: float = 0.1  # and so is this share of a tag's times
    most: float = 0.8  # the share that counts as all, since samples get lost
    alike: float = 0.2  # of a tag's deviation: two exports of one history, one rounded or revised, differ by less
    enough: int = 20  # changes; among fewer, one median is often twice another by chance
    tags_seen: int = 12  # of each table, for speed


CONFLICTS = ConflictSettings()


def take_turns(times: Times, codes: Rows) -> bool:
    """Whether labels, in time order, keep coming back for a single time. Batches and grades each last a while."""
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    brief = np.count_nonzero(times[starts] == times[np.append(starts[1:], len(times)) - 1]) if len(times) else 0
    return bool(len(starts) - len(np.unique(codes[starts])) > CONFLICTS.few and brief >= len(starts) / 4)


def check_machines(store: TagStore, drafting: bool = False) -> list[Label]:
    """Refuse data in which several machines take turns. Crews and weekdays do so too, and are let through.

    Returns the columns that name machines which follow one another. For `drafting`, those are refused too.
    """
    first = {label.key: (table, label) for table in reversed(store.tables) for label in table.labels}
    following = []
    for table, label in first.values():
        several = not label.names_runs and sum(map(bool, label.names)) > 1
        series = _some_tags(store, table, besides=label.heading) if several else []
        changes = [np.count_nonzero(np.diff(store.labels(pieces, label))) for pieces in series]
        found = [each for pieces in compress(series, changes) if (each := _turns(store, pieces, label))]
        constant, differ, fast, stacked = np.mean(found or [(False,) * 4], axis=0) > 1 / 3
        if constant and (label.names_machines or (differ and (fast or stacked))):
            _refuse_machines(table, label)
        if stacked or (constant and fast and label.holds_names) or (label.names_machines and any(changes)):
            apart = not found and int(max(changes)) < min(len(set(label.names) - {""}), MOST_MACHINES)
            if apart and drafting:
                _refuse_machines(table, label)
            following += [label] * apart
            store.read_log.warn(
                f"{table.name}: rows of {_names(label)} in the column {label.heading!r} are read as "
                f"{'runs of ' * apart}one history; if they are different machines, keep the rows of one, or set "
                f"`fleet: {flow(label.heading)}` under `data`"
            )
    for table in store.tables:
        if table.settings.runs in (None, "files") and (table.time.times[1:] < table.time.times[:-1]).any():
            _check_blocks(store, table)
    return following


def _some_tags(store: TagStore, table: SourceTable, besides: str = "") -> list[list[Piece]]:
    tags = [tag for tag in table.tags.values() if tag != besides]
    return list(filter(None, (store.pieces([tag]) for tag in tags[:: max(1, len(tags) // CONFLICTS.tags_seen)])))


def _check_blocks(store: TagStore, table: SourceTable) -> None:
    """Machines that no column names show where one block of rows falls between the times of another."""
    unlike = []
    for series in _some_tags(store, table):
        timeline = store.timeline(pieces := [piece for piece in series if piece.table is table] or series)
        if isinstance(timeline.order, slice) or timeline.repeats or not len(timeline.order):
            continue
        in_file = np.argsort(timeline.order)
        block = np.append(0, np.cumsum(np.diff(in_file) < 0))[np.argsort(in_file)]
        few = block.max() < CONFLICTS.few_share * len(block)
        mixed = few and np.mean(np.diff(block) != 0) > 2 * CONFLICTS.few_share
        unlike.append(mixed and _levels_differ(store.values(pieces), block))
    if sum(unlike) > len(unlike) / 3:
        raise StgraphError(f"{table.name} goes through the same period again with readings at other levels; {ASK}")


def _turns(store: TagStore, pieces: list[Piece], label: Label) -> tuple[bool, ...] | None:
    """If the labels of a tag take turns: whether all the time, at different levels, quickly, and in blocks of rows."""
    in_file, timeline = store.labels(pieces, label), store.timeline(pieces)
    times, codes = timeline.times, in_file[timeline.order]
    if not take_turns(times, codes):
        return None
    changes, usual = np.diff(codes) != 0, spacing(times)
    gaps = np.diff(times)[changes]
    shared, often = np.count_nonzero(gaps == 0), changes.mean() > 2 * CONFLICTS.few_share
    differ = _levels_differ(store.values(pieces), codes)
    # Corrections are put under a table too, but they are few and only repeat its times.
    corrections = not often and shared > max(CONFLICTS.few, (len(codes) - np.bincount(codes).max()) / 2)
    stacked = np.count_nonzero(np.diff(in_file)) < changes.sum() / 4 and not corrections
    # A state changes from one sample to the next, and another machine has a clock of its own.
    own_clock = np.mean((gaps > 0) & (np.abs(gaps - usual) > usual / 4)) > 0.5
    constant = changes.mean() > CONFLICTS.most or stacked or (differ and own_clock)
    named = label.names_machines and (often or shared > CONFLICTS.few)
    return bool(constant or named), differ, usual <= HOUR, bool(stacked)


def _levels_differ(values: Table, codes: Rows) -> bool:
    """Whether readings lie much further from their neighbours in time than from the last with the same code."""
    values, codes = values[np.isfinite(values)], codes[np.isfinite(values)]
    order = np.argsort(codes, kind="stable")
    across, within = np.diff(values)[np.diff(codes) != 0], np.diff(values[order])[np.diff(codes[order]) == 0]
    enough = min(len(across), len(within)) >= CONFLICTS.enough
    return enough and np.median(np.abs(across)) > 2 * np.median(np.abs(within))


def settle_repeats(store: TagStore, names: list[str], timeline: Timeline, values: Table) -> tuple[Rows, Times]:
    """The samples that a later one at their time replaces, and the times at which it gives another value.

    Where stamps are coarser than the sampling, all samples count. Other conflicts are refused, unless they are few.
    """
    read, pieces = np.flatnonzero(~np.isnan(values)), store.pieces(names)
    times, values = timeline.times[read], values[read]
    replaced = np.flatnonzero(np.diff(times) == 0)
    earlier = values[replaced]
    changed = replaced[np.abs(values[replaced + 1] - earlier) > 1e-6 * np.abs(earlier)]  # more than single precision
    if len(changed) > CONFLICTS.few:
        places = np.asarray(timeline.order)[read]
        ends = np.cumsum([piece.values.length for piece in pieces])
        source = np.array([store.tables.index(piece.table) for piece in pieces])[ends.searchsorted(places, "right")]
        counted = np.zeros(len(read), bool)
        for number in np.unique(source[changed][source[changed] == source[changed + 1]]):
            table, own = store.tables[number], source == number
            labels = {label: store.labels(pieces, label)[places[own]] for label in table.labels if not label.names_runs}
            counted |= own & _Repeats(store, table, names[-1], times[own], values[own], places[own], labels).coarse()
        counted &= source == source[times.searchsorted(times, "right") - 1]  # an overlapping export still replaces
        replaced, changed = replaced[~counted[replaced]], changed[~counted[changed]]
    return read[replaced], times[changed]


@dataclass(frozen=True, eq=False)
class _Repeats:
    """One tag's readings in one table, in time order."""

    store: TagStore
    table: SourceTable
    name: str
    times: Times
    values: Table
    places: Rows  # in the file
    labels: dict[Label, Rows]

    def coarse(self) -> bool:
        """Whether its conflicts are samples in a row with one stamp; if not, they are corrections, or refused."""
        times, values = self.times, self.values
        pairs = np.flatnonzero((np.diff(times) == 0) & (np.diff(values) != 0))
        count, distinct = len(np.unique(times[pairs])), 1 + np.count_nonzero(np.diff(times))
        wall = wall_clock(times, self.store.zone)
        autumn = np.ptp(wall[pairs]) <= HOUR and wall[pairs[0]] % DAY < 4 * HOUR and count < CONFLICTS.most * distinct
        few = count <= max(CONFLICTS.few, CONFLICTS.few_share * distinct)
        if few or autumn or self.table.settings.runs == "gaps":
            return False
        in_a_row = np.median(np.abs(np.diff(self.places)[pairs])) == 1
        rank = np.arange(len(times)) - times.searchsorted(times)
        apart = count > CONFLICTS.most * distinct and len(np.unique(values)) > 2 and _levels_differ(values, rank)
        parted = {label: (np.diff(codes)[pairs] != 0).mean() for label, codes in self.labels.items()}
        telling = [label for label, share in parted.items() if share > CONFLICTS.most]
        alike = np.median(np.abs(np.diff(values)[pairs])) <= CONFLICTS.alike * values.std()
        for label in telling:
            unexplained = label.holds_names if in_a_row else not alike
            if label.names_machines or unexplained or _levels_differ(values, self.labels[label]):
                _refuse_machines(self.table, label)
        if within_twelve_hours(wall) and np.ptp(wall % DAY) > (6 if apart or not in_a_row else 11) * HOUR:
            raise twelve_hour_clock(self.table)
        if in_a_row and not apart:
            columns = "".join(f"; the column {label.heading!r} tells them apart" for label in telling)
            note = f"{self.table.name} has several samples to a time stamp, and all count in their step{columns}"
            if note not in self.store.read_log.notes:
                self.store.read_log.warn(note)
            return True
        if apart or not alike:
            first = pairs[0]
            raise StgraphError(
                f"{self.table.name} gives {self.name!r} different readings at {count:,} of its {distinct:,} times, "
                f"such as {formatting.number(values[first], 6)} and {formatting.number(values[first + 1], 6)} "
                f"at {to_index(times[pairs], self.store.zone)[0]}; " + ASK
            )
        return False


def _refuse_machines(table: SourceTable, label: Label) -> NoReturn:
    heading = flow(label.heading)
    error = SeveralMachines(
        f"{table.name} has readings for each of {_names(label)} over the same period, which the column "
        f"{label.heading!r} tells apart; keep the rows of one, or train one model of them all with `fleet: {heading}` "
        f"under `data` (`runs: {heading}` reads them as runs of one machine, and `runs: gaps` merges them)"
    )
    error.heading = label.heading
    raise error


def _names(label: Label) -> str:
    return some(filter(None, label.names), 4)
