"""Filling the aligned table, a sensor at a time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Rows, Table, row_blocks
from stgraph.errors import StgraphError, some
from stgraph.io.aligned import Aligned
from stgraph.io.alignment.conflicts import settle_repeats
from stgraph.io.alignment.gathering import aggregate_of, gather, hold
from stgraph.io.alignment.rows import Axis, Columns, lay_out, no_readings, timelines
from stgraph.io.alignment.runs import number_runs
from stgraph.io.alignment.screening import MAX_CODES, Screened, screen
from stgraph.io.codes import mask_codes
from stgraph.io.read_log import Masked
from stgraph.io.sources.store import Tag, TagStore
from stgraph.io.times import NO_TIME, SECOND, Times, microseconds, to_index
from stgraph.plant.plant import ELAPSED, Plant

BLOCK = 32  # sensors written at once, since writing a single column of a wide table defeats the cache


def fill_table(
    plant: Plant, store: TagStore, columns: Columns, events: Times | None, starts: dict[int, str], learn_states: bool
) -> Aligned:
    """`starts` has the time and name of each run that the data marks. States that are learned go into the plant."""
    start_times = np.array(list(starts), np.int64)
    axis = lay_out(plant, store, columns, events, start_times)
    filler = _Filler(plant, store, axis, learn_states)
    readings = np.empty((len(axis.times), len(plant.sensors)))
    with ThreadPoolExecutor(1) as writer:
        written = writer.submit(lambda: None)
        for first in range(0, len(plant.sensors), BLOCK):
            block = filler.block(plant.sensors[first : first + BLOCK], columns)
            written.result()
            written = writer.submit(np.copyto, readings[:, first : first + BLOCK], block.T)
        written.result()

    if filler.corrected:
        twice = to_index(np.unique(np.concatenate(list(filler.corrected.values()))), store.zone)
        store.read_log.warn(
            f"{some(filler.corrected, 4)}: different readings at one time ({len(twice):,} such as {twice[0]}); "
            "the last in the data stands"
        )
    if len(starts):
        start_times = _first_rows(store, columns, axis, start_times, filler.sampled, readings)
    sampled = np.flatnonzero(filler.sampled)
    if not len(sampled):
        raise no_readings(plant)
    # Rows of bare times fill no gap, so runs are settled only now.
    run = number_runs(axis.times[sampled], axis.reach, start_times)
    rows = np.arange(len(readings))
    before = np.searchsorted(sampled, rows, side="right") - 1
    kept = rows[np.append(run, -1)[before] == np.append(run, -2)[np.searchsorted(sampled, rows)]]
    times, run = axis.times[kept], run[before[kept]]
    readings = _compacted(readings, kept)

    opening = np.diff(run, prepend=-1) > 0
    if ELAPSED in plant.position:
        readings[:, plant.position[ELAPSED]] = np.where(opening, np.nan, np.diff(times, prepend=0) / SECOND)
    reported = {
        sensor: np.maximum(np.searchsorted(times, np.nan_to_num(known[kept], nan=-np.inf)), np.arange(len(kept)))
        for sensor, known in filler.reported.items()
    }
    names = ["", *starts.values()]
    run_names = [names[n] for n in np.searchsorted(start_times, times[opening], side="right")] if starts else []
    plant = with_states(plant, filler.states)
    return Aligned(plant, to_index(times, store.zone), run, readings, store.read_log, reported, run_names)


class _Filler:
    def __init__(self, plant: Plant, store: TagStore, axis: Axis, learn_states: bool) -> None:
        self.plant, self.store, self.axis, self.learn_states = plant, store, axis, learn_states
        self.rows_of = lru_cache(4)(lambda timeline: axis.rows(timeline.times))
        self.is_aligned = lru_cache(4)(
            lambda timeline: np.array_equal(self.rows_of(timeline), np.arange(len(axis.times)))
        )
        self.sampled = np.zeros(len(axis.times), bool)
        self.states: dict[str, dict[str, float]] = {}
        self.reported: dict[str, Table] = {}
        self.corrected: dict[str, Times] = {}

    def block(self, sensors: list[str], columns: Columns) -> Table:
        """A row for each sensor."""
        block = np.full((len(sensors), len(self.axis.times)), np.nan)
        for sensor, out in zip(sensors, block, strict=True):
            if self.store.pieces(columns.get(sensor, [])):
                self._fill(sensor, columns[sensor], out)
        return block

    def _fill(self, name: str, names: list[str], out: Table) -> None:
        sensor, tag = self.plant.details[name], self.store.tag(names)
        screened, rows = self._screen(name, names, tag), self.rows_of(tag.timeline)
        values = screened.values
        read = ~np.isnan(values)
        self._account(name, screened, tag.timeline.times, rows, int(np.count_nonzero(read)))
        how = aggregate_of(sensor, screened.stepwise)
        if self.is_aligned(tag.timeline):
            out[:] = values
            self.sampled |= read
        else:
            used = read & (rows >= 0)
            gather(rows[used], values[used], how, out)
            self.sampled |= ~np.isnan(out)
        whole_steps = all(piece.table.aligned for piece in self.store.pieces(names))
        if sensor.on_change and how != "sum" and read.any() and not whole_steps:
            lost = [cells for reason, cells in screened.masked.items() if reason != "repeated time"]
            said, ends = np.logical_or.reduce([read, *lost]), self.axis.times
            starts = self.axis.starts(microseconds(self.plant.step))
            times = np.where(rows >= 0, np.minimum(tag.timeline.times, ends[rows]), tag.timeline.times)
            out[:] = hold(times[said], values[said], ends, starts, how)
        if sensor.reported:
            known = self.store.report_times(names, sensor.reported)
            self.reported[name] = np.full(len(out), np.nan)
            used = read & (rows >= 0)
            known_at = np.where(known == NO_TIME, np.inf, known)[used]
            gather(rows[used], known_at, "last" if how == "last" else "max", self.reported[name])

    def _screen(self, name: str, names: list[str], tag: Tag) -> Screened:
        sensor, timeline = self.plant.details[name], tag.timeline
        screened = screen(tag, sensor, self.learn_states)
        mask_codes(screened, sensor, self.rows_of(timeline), training=self.learn_states)
        if timeline.repeats:
            replaced, corrected = settle_repeats(self.store, names, timeline, screened.values)
            screened.mask("repeated time", np.bincount(replaced, minlength=len(tag.values)) > 0, "")
            if len(corrected):
                self.corrected[name] = corrected
        return screened

    def _account(self, name: str, screened: Screened, times: Times, rows: Rows, read: int) -> None:
        read_log = self.store.read_log
        read_log.read[name] = read
        if screened.new_states:
            self.states[name] = screened.new_states
        for reason, cells in screened.masked.items():
            at = np.flatnonzero(cells)
            labels = np.where(rows[at] >= 0, self.axis.times[rows[at]], times[at])
            steps, counts = np.unique(labels, return_counts=True)
            example = screened.examples[reason]
            if reason == "mixed units":
                raise StgraphError(f"{name!r} is written with {example}; convert its readings to one unit")
            if reason == "too many states":
                raise StgraphError(f"{name!r} has over {MAX_CODES:,} different values, so it is no `category`")
            if reason in ("text", "unknown state") and not read and name in self.plant.roles:
                raise StgraphError(
                    f"{name!r} holds no numbers, only text such as {example!r}; "
                    "if those are its modes or grades, give it `category: true`"
                )
            read_log.masked.append(Masked(name, reason, to_index(steps, self.store.zone), counts.tolist(), example))


def _compacted(table: Table, kept: Rows) -> Table:
    """`table[kept]` for rising rows, in the table's own memory."""
    start = table[kept[0] :][: len(kept)]
    if np.ptp(kept) >= len(kept):
        for rows in row_blocks(start):
            start[rows] = table[kept[rows]]
    return start


def _first_rows(
    store: TagStore, columns: Columns, axis: Axis, starts: Times, sampled: NDArray[np.bool_], readings: Table
) -> Times:
    """The time of each run's first row. A step in which one run ends and the next begins belongs to neither."""
    times = max((timeline.times for timeline in islice(timelines(store, columns), 8)), key=len)
    rows, first = np.append(axis.rows(times), -1), np.searchsorted(times, starts)
    shared = rows[first][(rows[first] == rows[first - 1]) & (rows[first] >= 0)]
    sampled[shared], readings[shared] = False, np.nan
    return np.where(rows[first] >= 0, np.minimum(starts, axis.times[rows[first]]), starts)


def with_states(plant: Plant, states: dict[str, dict[str, float]]) -> Plant:
    """The plant with these states written into its file, so that a saved model numbers them alike for good."""
    if not states:
        return plant
    file = plant.file.changed({"sensors": {name: {"states": found} for name, found in states.items()}})
    details = {name: plant.details[name].model_copy(update={"states": found}) for name, found in states.items()}
    return replace(plant, file=file, details=plant.details | details)
