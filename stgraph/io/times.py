"""Times as integers, and wall clocks to instants through both daylight-saving changes."""

from datetime import UTC, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Times = NDArray[np.int64]
"""Microseconds since 1970."""
NO_TIME = np.iinfo(np.int64).min
SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR
NO_DATE = 10_957 * DAY  # 1 January 2000, where data without dates begins


def microseconds(duration: timedelta) -> int:
    return duration // timedelta.resolution


def spacing(times: Times) -> int:
    """The usual time between samples; 0 if there is only one."""
    gaps = np.diff(times)
    return int(np.quantile(gaps[gaps > 0], 0.5, method="lower")) if gaps.any() else 0


def to_index(times: Times, zone: tzinfo | None = None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(times.view("datetime64[us]"), name="time")
    return index if zone is None else index.tz_localize(UTC).tz_convert(zone)


def ticks(index: pd.DatetimeIndex, step: timedelta) -> Times:
    """The times in steps, which do not depend on where a file or a stream starts."""
    return from_index(index) // microseconds(step)


def from_index(index: pd.DatetimeIndex) -> Times:
    return index.as_unit("us").asi8


def wall_clock(times: Times, zone: tzinfo | None) -> Times:
    return times if zone is None else to_index(times, zone).tz_localize(None).asi8


def instants(wall: Times, zone: tzinfo, skipped: str = "NaT") -> tuple[Times, Times]:
    """The earlier and the later instant at which the clock showed each time; by default, none where it never did."""
    index = to_index(wall)
    summer, winter = (
        index.tz_localize(zone, ambiguous=np.full(len(wall), saving), nonexistent=skipped).asi8
        for saving in (True, False)
    )
    return np.minimum(summer, winter), np.maximum(summer, winter)


def zone_with(offsets: dict[int, int]) -> tzinfo | None:
    """A zone that had these offsets at these times. Names that claim no city, such as CET, come first."""
    times, east = np.array(list(offsets.items())).T
    zones = map(ZoneInfo, sorted(available_timezones() - {"localtime"}, key=lambda name: ("/" in name, name)))
    return next((zone for zone in zones if np.array_equal(wall_clock(times, zone) - times, east)), None)


def in_file_order(earlier: Times, later: Times) -> Times:
    """One tag's instants. In the hour that comes twice, the second pass begins where the clock steps back."""
    times, doubtful = earlier.copy(), np.flatnonzero(earlier != later)
    if len(doubtful) and (np.diff(earlier) < 0).mean() > 0.5:
        doubtful = doubtful[::-1]
    for night in np.unique(earlier[doubtful] // (30 * DAY)):
        rows = doubtful[earlier[doubtful] // (30 * DAY) == night]
        back = np.diff(earlier[rows], prepend=earlier[rows[0]]) < 0
        # A file sorted by wall time never steps back; there, each time simply stands twice.
        second = np.logical_or.accumulate(back) if back.any() else pd.Index(earlier[rows]).duplicated()
        times[rows[second]] = later[rows[second]]
    return times
