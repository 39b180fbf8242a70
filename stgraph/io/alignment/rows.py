"""The rows that the data calls for, found from its times alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from stgraph.arrays import Rows
from stgraph.errors import StgraphError
from stgraph.io.alignment.clock import EventClock, RegularClock, fit_calendar, rounded
from stgraph.io.alignment.runs import number_runs
from stgraph.io.calendar import follows_wall_clock
from stgraph.io.sources.dates import MONTH_ALONE
from stgraph.io.sources.store import TagStore, Timeline
from stgraph.io.times import NO_TIME, SECOND, Times, microseconds, spacing
from stgraph.plant.fields import format_duration
from stgraph.plant.plant import Plant

MAX_CELLS = 500_000_000
MAX_EMPTY_ROWS = 1_000_000  # beyond ten for each row that holds a sample
MAX_HELD_ROWS = 20_000_000  # the same, where samples stand until the next
TIME_INDEX = re.compile(
    r"(?i)(time|t|ds|step|sample|scan|tick|cycle|period|obs|observation|index|idx|second|minute|hour|day|week|month)s?"
    r"[ _.]?(idx|index|step|id|no|nr|num|number|count)?"
)
Columns = dict[str, list[str]]
"""For each sensor, the names under which the data holds it."""


@dataclass(frozen=True, eq=False)
class Axis:
    clock: RegularClock | EventClock
    times: Times
    reach: int  # the longest time between two rows of one run that hold something

    def rows(self, times: Times) -> Rows:
        """Each sample's row, or -1."""
        labels = self.clock.labels(times)
        return np.where(labels == NO_TIME, -1, np.searchsorted(self.times, labels))

    def starts(self, step: int) -> Times:
        """When each row begins."""
        if isinstance(self.clock, RegularClock):
            return self.clock.calendar.after(self.times, -1)
        return self.times - np.minimum(np.diff(self.times, prepend=self.times[0] - step), self.reach)


def timelines(store: TagStore, columns: Columns) -> Iterator[Timeline]:
    """Each different timeline, as a rule once."""
    last = None
    for pieces in filter(None, map(store.pieces, columns.values())):
        if (timeline := store.timeline(pieces)) is not last:
            yield (last := timeline)


def union(times: Times, more: Times) -> Times:
    """Of two series in order; the first has no repeats."""
    if np.array_equal(times, more):
        return times
    both = np.sort(np.concatenate([times, more]), kind="stable")
    return both[np.append(True, np.diff(both) > 0)[: len(both)]]


def event_times(store: TagStore, columns: Columns) -> Times:
    """The times of the rows in which these sensors stand; of only the filled ones, for a sparse column."""
    events, whole = np.zeros(0, np.int64), None
    for pieces in filter(None, map(store.pieces, columns.values())):
        if (timeline := store.timeline(pieces)) is whole:
            continue
        filled = ~np.isnan(store.values(pieces))
        if 0 < filled.sum() < len(filled) / 2:
            events = union(events, timeline.times[filled])
        else:
            events, whole = union(events, timeline.times), timeline
    return events


def time_index(store: TagStore) -> str | None:
    """In data without a clock, a column that is headed like a count of steps, and names months or goes up evenly."""
    if any(table.roles.time or table.settings.time for table in store.tables):
        return None
    for name in filter(TIME_INDEX.fullmatch, store.names):
        tag = store.tag([name])
        if len(tag.words) > len(tag.values) / 2 and re.fullmatch(MONTH_ALONE, tag.words[-1]):
            return name
        moves = np.diff(tag.values)
        moves = moves[np.isfinite(moves) & ((moves != 0) | ("time" not in name.lower()))]  # machines may share a time
        everywhere = all(name in table.tags.values() for table in store.tables)
        if everywhere and len(moves) > 3 and (usual := np.median(moves)) >= 1 and np.mean(moves == usual) > 0.8:
            return name
    return None


def usual_step(events: Times) -> timedelta:
    """From the first events, so that it stays the same as more arrive."""
    return timedelta(microseconds=rounded(spacing(events[:256]) or 60 * SECOND, within=0.1))


def longest_gap(plant: Plant, step: int) -> int:
    """Between two rows of one run that hold something. On a clock, a long shift or month is still one step."""
    return (plant.max_gap + 1) * step + (0 if plant.file.step == "event" else (step - 1) // 2)


def lay_out(plant: Plant, store: TagStore, columns: Columns, events: Times | None, starts: Times) -> Axis:
    step = microseconds(plant.step)
    if events is not None:
        reach = longest_gap(plant, step)
        if not len(events):
            raise no_readings(plant)
        check_size(plant, len(events))
        return Axis(EventClock(events, reach), events, reach)
    if not any(len(timeline.times) for timeline in timelines(store, columns)):
        raise no_readings(plant)
    if follows_wall_clock(step):
        store.find_zone()
    calendar = fit_calendar((timeline.times for timeline in timelines(store, columns)), step, store.zone)
    clock, step = RegularClock(calendar), calendar.step
    reach = longest_gap(plant, step)
    filled = np.zeros(0, np.int64)
    for timeline in timelines(store, columns):
        filled = union(filled, clock.even_labels(timeline.times))
    run = number_runs(filled, reach, calendar.evenly(starts))
    if len(filled) > 10 and run[-1] > 0.9 * len(filled) > len(starts):
        message = f"the data has a row every {_apart(filled)}, far apart for this step; use a longer one"
        raise plant.file.error(("step",), message)
    # Each row that holds something is followed by the empty ones up to the next in its run.
    lengths = np.append(np.where(np.diff(run), 1, np.diff(filled) // step), 1)
    check_size(plant, int(lengths.sum()))
    _check_gaps(plant, filled, int(lengths.sum()))
    times = np.repeat(filled - (np.cumsum(lengths) - lengths) * step, lengths) + np.arange(lengths.sum()) * step
    return Axis(clock, calendar.unevenly(times), reach)


def check_size(plant: Plant, rows: int) -> None:
    if rows * len(plant.sensors) > MAX_CELLS:
        raise StgraphError(
            f"{rows:,} rows of {len(plant.sensors):,} sensors are more than the {MAX_CELLS:,} cells that a table may "
            "have; use a longer `step`, fewer sensors or a shorter period"
        )


def _check_gaps(plant: Plant, filled: Times, rows: int) -> None:
    """A table of almost nothing but gaps teaches nothing, and can take all memory."""
    held = any(sensor.on_change or sensor.fill or sensor.held for sensor in plant.details.values())
    if rows - len(filled) > (MAX_HELD_ROWS if held else MAX_EMPTY_ROWS) + 10 * len(filled):
        raise plant.file.error(
            ("step",),
            f"only {len(filled):,} of {rows:,} steps would hold a sample, since the data has a row every "
            f"{_apart(filled)} and gaps of up to {plant.max_gap:,} steps are kept; use a longer `step` or a shorter "
            "`max_gap`",
        )


def _apart(times: Times) -> str:
    return format_duration(timedelta(microseconds=rounded(spacing(times))))


class NoReadings(StgraphError):
    """Which ends a read, unless it is true of only some machines of a fleet."""


def no_readings(plant: Plant) -> NoReadings:
    return NoReadings(f"the data holds no reading of any sensor of {plant.name}")
