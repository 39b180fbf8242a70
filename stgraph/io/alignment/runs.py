"""Production runs: where they break, and how files whose clocks overlap are laid end to end."""

from collections.abc import Iterator
from itertools import combinations, groupby, islice
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Rows
from stgraph.errors import StgraphError
from stgraph.io.alignment.clock import fit_calendar
from stgraph.io.alignment.conflicts import CONFLICTS, check_machines, take_turns
from stgraph.io.calendar import Calendar
from stgraph.io.sources.labels import Label
from stgraph.io.sources.store import TagStore
from stgraph.io.sources.tables import SourceTable
from stgraph.io.sources.timing import shift
from stgraph.io.times import NO_TIME, Times
from stgraph.plant.names import fold


def run_starts(store: TagStore, step: int, drafting: bool = False) -> dict[int, str]:
    """The time at which each run that the data marks begins, and its name: a file's, or a value of the run column."""
    starts = _separate_files(store, step)
    starts |= {time: table.name for table in store.tables for time in table.restarts}
    for machines in check_machines(store, drafting):
        starts |= _label_starts(store, machines)
    for column in _run_columns(store):
        label = next((each for table in store.tables for each in table.labels if each.key == fold(column)), None)
        if label:
            _separate_machines(store, label, step)
        if label and not store.spellings(column):  # in a long table, it is no tag
            starts |= _label_starts(store, label)
            continue
        if not store.pieces(names := store.spellings(column)):
            raise StgraphError(
                f"the data has no column {column!r}; `runs` is files, gaps or a column that names the run"
            )
        tag = store.tag(names)
        codes = np.zeros(len(tag.values), int) if tag.codes is None else tag.codes
        said = np.flatnonzero(~np.isnan(tag.values) | (codes > 0))
        run = np.column_stack([np.nan_to_num(tag.values), codes])[said]
        for place in said[np.diff(run, axis=0, prepend=np.nan).any(axis=1)]:
            starts[int(tag.timeline.times[place])] = (
                f"{tag.values[place]:.15g}".replace("nan", "") + tag.words[codes[place]]
            )
    return dict(sorted(starts.items()))


def run_tags(store: TagStore) -> list[str]:
    """The tags that name runs."""
    return [name for column in _run_columns(store) for name in store.spellings(column)]


def _run_columns(store: TagStore) -> set[str]:
    return {column for table in store.tables if (column := table.settings.run_column)}


def _separate_files(store: TagStore, step: int) -> dict[int, str]:
    """The start of each table that is a run of its own. One that begins before the last has ended is moved past it."""
    tables = [table for table in store.tables if table.settings.runs == "files" or not table.dated]
    if clash := find_clash(store):
        names = f"{clash[0].name} and {clash[1].name} give different readings for the same times"
        if clash[0].path == clash[1].path and clash[0].path:
            raise StgraphError(f"{names}; choose a `sheet` or `table` under `data`, or set `runs: files`")
        if clash[0].machine:
            raise StgraphError(f"{names}, so they cannot be one machine's; name each file or row for its machine")
        store.read_log.warn(
            f"{names}, so each file is read as a run of its own; under `data`, `fleet: files` reads them as machines "
            "and `runs: gaps` merges them"
        )
        tables += [table for table in store.tables if not table.settings.runs and table.settings == clash[0].settings]
    ends: dict[str, int] = {}
    starts: dict[int, str] = {}
    moved, calendar = 0, None
    for table in sorted(tables, key=lambda table: table.span()[0] if table.dated else 0):
        (start, end), tags = table.span(), table.tags.values()
        taken = max((ends[tag] for tag in tags if tag in ends), default=start - 1)
        if steps := _steps_past(start, taken, step):
            for column in (table.time, *table.reports.values()):
                shift(column, steps, calendar := calendar or _calendar(store, step))
            table.restarts = [time + steps * step for time in table.restarts]
            start, end = table.span()
        moved += bool(steps and table.dated)
        ends |= dict.fromkeys(tags, end)
        starts.setdefault(start, table.name)
    _report_moves(store, moved)
    store.forget_timelines()
    return starts if len(starts) > 1 else {}


def _separate_machines(store: TagStore, label: Label, step: int) -> None:
    """Where the runs that a column names go on side by side, each is moved to follow the one before."""
    first, last = np.full(len(label.names), np.iinfo(np.int64).max), np.full(len(label.names), NO_TIME)
    side_by_side = False
    for times, codes in _labelled(store, label):
        changes = np.diff(codes) != 0
        # Two runs may share the time at which one ends, but a run that then comes back overlaps the next.
        overlap = ((np.diff(times) == 0) & changes)[:-1] & (codes[2:] == codes[:-2])
        side_by_side |= take_turns(times, codes) or bool(overlap.any() and changes.sum() < len(first) + CONFLICTS.few)
        np.minimum.at(first, codes, times)
        np.maximum.at(last, codes, times)
    if not side_by_side:
        return
    calendar, steps, taken = _calendar(store, step), np.zeros(len(first), np.int64), int(first.min()) - 1
    for code in filter(lambda code: code and last[code] != NO_TIME, np.argsort(first // step, kind="stable")):
        steps[code] = _steps_past(first[code], taken, step)
        taken = calendar.after(last[[code]], steps[code])[0]
    store.move(label, steps, calendar)
    _report_moves(store, int(np.count_nonzero(steps)))


def _label_starts(store: TagStore, label: Label) -> dict[int, str]:
    changes: set[tuple[int, int]] = set()
    for times, codes in _labelled(store, label):
        places = np.flatnonzero(np.diff(codes, prepend=0))
        changes |= set(zip(times[places].tolist(), codes[places].tolist(), strict=True))
    names = list(label.names)
    return {next(run)[0]: names[code] for code, run in groupby(sorted(changes), itemgetter(1))}


def _labelled(store: TagStore, label: Label) -> Iterator[tuple[Times, Rows]]:
    """The times and labels of each tag; of one for all the columns of a wide table."""
    series = (store.pieces([name]) for name in store.names)
    for pieces in {tuple(piece.labels.get(label.key) for piece in pieces): pieces for pieces in series}.values():
        if any(label.key in piece.labels for piece in pieces):
            timeline = store.timeline(pieces)
            yield timeline.times, store.labels(pieces, label)[timeline.order]


def _steps_past(start: int, taken: int, step: int) -> int:
    """By how much to move a run so that a gap parts it from the time that is taken."""
    return 0 if start > taken else (taken - start) // step + 3


def _calendar(store: TagStore, step: int) -> Calendar:
    times = (table.time.times for table in store.tables)
    return fit_calendar((np.unique(each[each != NO_TIME]) for each in times), step, store.zone)


def _report_moves(store: TagStore, runs: int) -> None:
    if runs:
        store.read_log.warn(
            f"{runs} run(s) overlap the one before, so their times are moved to follow it; "
            "with `fleet`, machines keep theirs"
        )


def find_clash(store: TagStore) -> tuple[SourceTable, SourceTable] | None:
    """Two tables that mostly disagree where they overlap, which exports of one history do not."""
    spans = {table: table.span() for table in store.tables if table.dated and not table.settings.runs}
    for first, second in combinations(spans, 2):
        if spans[first][0] > spans[second][1] or spans[second][0] > spans[first][1]:
            continue
        shared = differing = 0
        for tag in islice((tag for tag in first.tags.values() if tag in second.tags.values()), CONFLICTS.tags_seen):
            sides = [store.pieces([tag], table) for table in (first, second)]
            if all(sides):
                times, other_times = (store.timeline(side).times for side in sides)
                _, *places = np.intersect1d(times, other_times, return_indices=True)
                one, other = (store.values(side)[at] for side, at in zip(sides, places, strict=True))
                both = np.isfinite(one) & np.isfinite(other)
                if both.sum() >= 10:
                    shared += 1
                    differing += np.median(np.abs(one - other)[both]) > CONFLICTS.alike * one[both].std()
        if differing > shared / 3:
            return first, second
    return None


def number_runs(labels: Times, reach: int, starts: Times) -> NDArray[np.int64]:
    """The run of each row that holds something. A run ends at a gap longer than `reach`, and before each start."""
    part = np.searchsorted(starts, labels, side="right")
    return np.append(0, np.cumsum((np.diff(labels) > reach) | (np.diff(part) > 0)))
