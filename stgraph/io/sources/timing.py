"""The time columns of all tables, brought onto one axis."""

from collections import defaultdict
from datetime import timedelta, tzinfo

import numpy as np
import pyarrow as pa

from stgraph.errors import StgraphError
from stgraph.io.calendar import Calendar
from stgraph.io.read_log import ReadLog
from stgraph.io.sources.cells import as_strings, parse
from stgraph.io.sources.stamps import Stamps, read_stamps, settle
from stgraph.io.sources.tables import SourceTable, TimeColumn
from stgraph.io.times import DAY, HOUR, NO_DATE, NO_TIME, Times, instants, microseconds, spacing, to_index
from stgraph.plant.sources import DataSettings, parse_zone

LONGEST_JUMP = 10_000  # steps; longer than any window, so it still ends the run


def set_times(
    tables: list[SourceTable], settings: DataSettings, step: timedelta, read_log: ReadLog, near: int | None
) -> tuple[tzinfo | None, str | None]:
    """Fill in the tables' times, in UTC if there is a zone. Returns the zone, and the order of dates if chosen."""
    sources: dict[str, list[tuple[SourceTable, TimeColumn, Stamps]]] = defaultdict(list)
    for table in tables:
        source = sources[table.settings.model_dump_json()]
        source.append((table, table.time, _stamps(table, step)))
        for column in table.reports.values():
            stamps = read_stamps(pa.concat_arrays(column.cells), table.settings.dates, None)
            source.append((table, column, stamps or Stamps.certain(np.full(column.size, NO_TIME))))
    orders = set()
    for source in sources.values():
        first = source[0][0]
        times, order = settle(
            [stamps for _, _, stamps in source], first.settings.dates or settings.dates_in_training, first.name, near
        )
        orders.add(order)
        for (table, column, stamps), wall in zip(source, times, strict=True):
            _place(table, column, stamps, wall, read_log)
    if any(table.dated for table in tables) and (undated := [table for table in tables if not table.dated]):
        raise StgraphError(
            f"{undated[0].name} has no dates, so it cannot be joined with files that have; name its `time`"
        )
    orders.discard(None)
    return _common_zone(tables, settings), orders.pop() if len(orders) == 1 else None


def _stamps(table: SourceTable, step: timedelta) -> Stamps:
    stamps = None
    if table.roles.time and table.time.size:
        stamps = read_stamps(pa.concat_arrays(table.time.cells), table.settings.dates, table.roles.unit)
    if stamps is None:
        table.clock = False
        every = microseconds(table.settings.interval or step)
        # The first step ends after its last row, so that it is as full as the others.
        first = NO_DATE + (every if every < microseconds(step) else 0)
        rows, restarts = _counted(table)
        stamps, table.restarts = Stamps.certain(first + rows * every, dated=False), (first + restarts * every).tolist()
    table.dated = stamps.dated
    return stamps


def _counted(table: SourceTable) -> tuple[Times, Times]:
    """Row numbers from a time that counts evenly in no known unit, and those at which it starts again.

    A jump in the count is a gap. Without such a count, the rows are numbered as they stand.
    """
    rows = np.arange(table.time.size)
    if not table.roles.time or len(rows) < 3:
        return rows, rows[:0]
    counts = parse(pa.concat_arrays(table.time.cells), table.decimal, table.name).values
    if (known := np.isfinite(counts)).sum() < 3:
        return rows, rows[:0]
    counts, places = np.interp(rows, rows[known], counts[known]), rows
    if table.roles.tag is not None:
        counts, places = np.unique(counts, return_inverse=True)
    moves = np.diff(counts)
    usual = np.quantile(moves[moves != 0], 0.5, method="lower") if moves.any() else 1
    steps = np.round(moves / usual).clip(-1, LONGEST_JUMP).astype(np.int64)
    if np.count_nonzero(steps == 1) <= 0.8 * np.count_nonzero(moves):
        return rows, rows[:0]
    # Rows with one count are one time only if they may be those of several machines.
    rows = np.append(0, np.where(steps < 0, 1, np.maximum(steps, not table.labels)).cumsum())
    rows = rows if usual > 0 else rows[-1] - rows
    return rows[places], np.maximum(rows[1:], rows[:-1])[steps < 0]


def _place(table: SourceTable, column: TimeColumn, stamps: Stamps, wall: Times, read_log: ReadLog) -> None:
    zone = parse_zone(table.settings.zone) if table.settings.zone and stamps.dated else None
    column.times = wall
    if zone and not stamps.zone:
        # A shift or a day that is due in the hour that spring skips has still taken place.
        seldom = spacing(np.sort(wall[:1000][wall[:1000] != NO_TIME])) > HOUR
        column.times, later = instants(wall, zone, "shift_forward" if seldom else "NaT")
        column.later = None if np.array_equal(later, column.times) else later
    if column is table.time:
        table.zone, rows = zone or stamps.zone, np.concatenate(column.rows or [np.zeros(0, np.int64)])
        rows = np.maximum(rows, wall != NO_TIME)
        read_log.rows[table.name] += int(rows.sum())
        _check_unread(table, rows * (wall == NO_TIME), int(rows.sum()), read_log)
        read_log.drop(
            table.name, f"a time that {zone} skips", int(rows[(column.times == NO_TIME) & (wall != NO_TIME)].sum())
        )
        if stamps.east is not None and not zone:
            times, east = wall[wall != NO_TIME], stamps.east[wall != NO_TIME]
            edges = np.flatnonzero(np.diff(east, prepend=DAY) | np.diff(east, append=DAY))
            table.offsets = dict(zip(times[edges].tolist(), east[edges].tolist(), strict=True))
        _check_half_days(table, wall)
        if not table.zone:
            _warn_of_daylight_saving(table, wall[wall != NO_TIME], read_log)
    if offset := microseconds(table.settings.offset):
        shift(column, offset, Calendar(step=1))
    column.cells = []


def shift(column: TimeColumn, steps: int, calendar: Calendar) -> None:
    column.times = moved(column.times, steps, calendar)
    column.later = None if column.later is None else moved(column.later, steps, calendar)


def moved(times: Times, steps: Times | int, calendar: Calendar) -> Times:
    known, times = times != NO_TIME, times.copy()
    times[known] = calendar.after(times[known], np.broadcast_to(steps, len(times))[known])
    return times


def _check_unread(table: SourceTable, unread: np.ndarray, rows: int, read_log: ReadLog) -> None:
    """A few rows without a time are totals, footers or repeated headers. Many mean a spelling that we do not know."""
    if not (count := int(unread.sum())):
        return
    cell = as_strings(pa.concat_arrays(table.time.cells).take([unread.argmax()]))[0].as_py() or ""
    if count > max(5, rows / 5) or count == rows:
        raise StgraphError(
            f"{table.name}: {count:,} of {rows:,} rows have no time that can be read, such as {cell!r}; under `data`, "
            "give the format as `dates`, another column as `time`, or `time: none`"
        )
    read_log.drop(table.name, "no time", count, cell)


def _check_half_days(table: SourceTable, wall: Times) -> None:
    """Without AM and PM, the clock runs on evenly but for falling back by twelve hours in the middle of a date."""
    if (
        not table.clock
        or not within_twelve_hours(wall[:1000])
        or not within_twelve_hours(wall := wall[wall != NO_TIME])
    ):
        return
    if not table.dated and table.layout.kinds[table.roles.time[0]] != "clock":
        return
    moves = np.diff(wall)[np.diff(wall) != 0]
    moves *= -1 if np.count_nonzero(moves < 0) > len(moves) / 2 else 1
    back = moves[(moves < 0) & (moves > -DAY // 2)] + DAY // 2
    if not len(back):
        return
    usual = np.median(moves % (DAY // 2))
    shuffled = usual > 10 * np.median(np.diff(np.unique(wall)))
    if not shuffled and (back <= 1.5 * usual).any():
        raise twelve_hour_clock(table)


def within_twelve_hours(wall: Times) -> bool:
    of_day = wall[wall != NO_TIME] % DAY
    return bool(len(of_day) and of_day.max() < 13 * HOUR and np.ptp(of_day) < 12 * HOUR)


def twelve_hour_clock(table: SourceTable) -> StgraphError:
    return StgraphError(
        f"{table.name} has its times on a 12-hour clock without AM or PM, so morning and afternoon cannot be told "
        "apart; export it again with a 24-hour clock, or with AM and PM"
    )


def _warn_of_daylight_saving(table: SourceTable, wall: Times, read_log: ReadLog) -> None:
    moves = np.diff(wall)
    back = np.flatnonzero((moves < -HOUR // 3) & (moves >= -HOUR) & (wall[1:] % DAY < 4 * HOUR))
    if 0 < len(back) == (moves < 0).sum() and len(wall) > 10 * len(back):
        read_log.warn(
            f"{table.name}: the clock steps back to {to_index(wall[back[:1] + 1])[0]}; if that is the end of daylight "
            "saving, set `zone` under `data`, or the repeated hour replaces the first"
        )


def _common_zone(tables: list[SourceTable], settings: DataSettings) -> tzinfo | None:
    zoned, naive = ([table for table in tables if bool(table.zone) == has] for has in (True, False))
    if zoned and naive:
        raise StgraphError(f"{zoned[0].name} has a time zone and {naive[0].name} has none; set `zone` under `data`")
    return None if naive else parse_zone(settings.zone) if settings.zone else zoned[0].zone
