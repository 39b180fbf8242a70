"""Joining a live plant's rows, which are stamped in UTC, to history, which is often on the wall clock."""

from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

import numpy as np
import pandas as pd
from dateutil.tz import gettz

from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.io.alignment.clock import calendar_of
from stgraph.io.calendar import follows_wall_clock
from stgraph.io.reading import align
from stgraph.io.sources.discovery import Data
from stgraph.io.times import from_index, instants, microseconds, to_index
from stgraph.live.connection import load_connection
from stgraph.live.opcua_source import OpcUaSource, now
from stgraph.live.reading import Reading
from stgraph.live.sources import readings_of
from stgraph.plant.plant import Plant
from stgraph.plant.sources import parse_zone

MOST_EARLIER = 10_000


def plant_source(
    forecaster: Forecaster, file: Path, history: Data | None, machine: str | None = None
) -> tuple[OpcUaSource, list[Reading]]:
    """The source and the last rows of `history`. Live rows fall on its clock, or else on that of the training rows."""
    plant, (first, last) = forecaster.plant, forecaster.trained_on
    connection, named = load_connection(file, plant), plant.file.data.zone
    zone = parse_zone(named) if named else last.tz or gettz()
    trained = pd.DatetimeIndex([first.tz_convert(last.tz) if last.tz else first, last])
    times, earlier = _as_instants(trained, plant, zone), []
    if history is not None:
        aligned = align(plant, history, machine)
        last, times = aligned.times[-1], _as_instants(aligned.times, plant, zone)
        earlier = list(readings_of(replace(aligned, times=times), start=max(0, len(times) - MOST_EARLIER)))
    calendar = calendar_of(plant, times)
    # An export made just now ends with a row that is still open.
    if earlier and calendar.after(np.array([earlier[-1].time]), -1)[0] > now():
        raise StgraphError(f"the history ends at {last}, which is still to come; is its `zone` that of this machine?")
    return OpcUaSource(plant, connection, zone, calendar), [reading for reading in earlier if reading.time <= now()]


def _as_instants(times: pd.DatetimeIndex, plant: Plant, zone: tzinfo | None) -> pd.DatetimeIndex:
    """Short steps without a zone all get today's offset, so that no row is lost or doubled where the clocks changed."""
    moments = from_index(times)
    if not times.tz and zone and plant.file.step != "event" and follows_wall_clock(microseconds(plant.step)):
        moments = instants(moments, zone, "shift_forward")[0]
    elif not times.tz:
        moments = moments - microseconds(datetime.now(zone).utcoffset() or timedelta(0))
    return to_index(moments, zone)
