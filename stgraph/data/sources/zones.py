"""Wall clocks to instants, through both daylight-saving changes."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from stgraph.data.sources.stamps import DAY, Times, to_index


def instants(wall: Times, zone: tzinfo) -> tuple[Times, Times]:
    """The earlier and the later instant at which the clock showed each time; no time where it never did."""
    index = to_index(wall)
    summer, winter = (
        index.tz_localize(zone, ambiguous=np.full(len(wall), saving), nonexistent="NaT").asi8
        for saving in (True, False)
    )
    return np.minimum(summer, winter), np.maximum(summer, winter)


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
