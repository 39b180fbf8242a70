"""Production runs: where they break, and how files whose clocks overlap are laid end to end."""

from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from stgraph.data.sources.stamps import Times
from stgraph.data.sources.store import Store
from stgraph.data.sources.tables import Table
from stgraph.data.sources.timing import shift
from stgraph.errors import StgraphError


def run_starts(store: Store, step: int) -> dict[int, str]:
    """The time at which each run that the data marks begins, and its name: a file's, or a value of the run column."""
    starts = _separate_files(store, step)
    for column in _run_columns(store):
        if not store.pieces(names := store.spellings(column)):
            raise StgraphError(
                f"the data has no column {column!r}; `runs` is files, gaps or a column that names the run"
            )
        tag = store.tag(names)
        codes = np.zeros(len(tag.values), int) if tag.codes is None else tag.codes
        said = np.flatnonzero(~np.isnan(tag.values) | (codes > 0))
        run = np.column_stack([np.nan_to_num(tag.values), codes])[said]
        for place in said[np.diff(run, axis=0, prepend=np.nan).any(axis=1)]:
            starts[int(tag.timeline.times[place])] = tag.words[codes[place]] or f"{tag.values[place]:.15g}"
    return dict(sorted(starts.items()))


def run_tags(store: Store) -> list[str]:
    """The tags that name runs."""
    return [name for column in _run_columns(store) for name in store.spellings(column)]


def _run_columns(store: Store) -> set[str]:
    return {table.settings.runs for table in store.tables if table.settings.runs} - {"files", "gaps"}


def _separate_files(store: Store, step: int) -> dict[int, str]:
    """The start of each table that is a run of its own. One that begins before the last has ended is moved past it."""
    tables = [table for table in store.tables if table.settings.runs == "files" or not table.dated]
    if clash := _clash(store, [table for table in store.tables if table.dated and not table.settings.runs]):
        names = f"{clash[0].name} and {clash[1].name} give different readings for the same times"
        if clash[0].path == clash[1].path and clash[0].path:
            raise StgraphError(f"{names}; choose a `sheet` or `table` under `data`, or set `runs: files`")
        store.ledger.warn(f"{names}, so each file is read as a run of its own; `runs: gaps` under `data` merges them")
        tables += [table for table in store.tables if not table.settings.runs and table.settings == clash[0].settings]
    ends: dict[str, int] = {}
    starts: dict[int, str] = {}
    moved = 0
    for table in sorted(tables, key=lambda table: table.span()[0] if table.dated else 0):
        (start, end), tags = table.span(), table.tags.values()
        taken = max((ends[tag] for tag in tags if tag in ends), default=start - 1)
        by = 0 if start > taken else ((taken - start) // step + 3) * step
        for column in (table.time, *table.reports.values()):
            shift(column, by)
        moved += bool(by and table.dated)
        ends |= dict.fromkeys(tags, end + by)
        starts.setdefault(start + by, table.name)
    if moved:
        store.ledger.warn(f"{moved} run(s) overlap the one before, so their times are moved to follow it")
    store.forget_timelines()
    return starts if len(starts) > 1 else {}


def _clash(store: Store, tables: list[Table]) -> tuple[Table, Table] | None:
    """Two tables that mostly disagree where they overlap, which exports of one history do not."""
    spans = {table: table.span() for table in tables}
    for first, second in combinations(tables, 2):
        if spans[first][0] > spans[second][1] or spans[second][0] > spans[first][1]:
            continue
        shared = differing = 0
        for tag in islice((tag for tag in first.tags.values() if tag in second.tags.values()), 12):
            sides = [[piece for piece in store.pieces([tag]) if piece.table is table] for table in (first, second)]
            if all(sides):
                lines = [store.timeline(side) for side in sides]
                _, *places = np.intersect1d(lines[0].times, lines[1].times, return_indices=True)
                one, other = (store.values(side, line)[at] for side, line, at in zip(sides, lines, places, strict=True))
                both = np.isfinite(one) & np.isfinite(other)
                if both.sum() >= 10:
                    shared += 1
                    differing += np.median(np.abs(one - other)[both]) > 0.2 * one[both].std()
        if differing > shared / 3:
            return first, second
    return None


def number_runs(labels: Times, reach: int, starts: Times) -> NDArray[np.int64]:
    """The run of each row that holds something. A run ends at a gap longer than `reach`, and before each start."""
    part = np.searchsorted(starts, labels, side="right")
    return np.append(0, np.cumsum((np.diff(labels) > reach) | (np.diff(part) > 0)))
