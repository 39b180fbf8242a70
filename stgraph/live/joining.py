"""Joining a live plant's rows, which are stamped in UTC, to history, which is often on the wall clock."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from dateutil.tz import gettz

from stgraph.data.reading import Data, align
from stgraph.data.sources.stamps import microseconds
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.live.connection import load_connection
from stgraph.live.opcua_source import OpcUaSource, now
from stgraph.live.reading import Reading, instant
from stgraph.live.sources import readings_of
from stgraph.plant.sources import parse_zone

MOST_EARLIER = 10_000


def plant_source(forecaster: Forecaster, file: Path, history: Data | None) -> tuple[OpcUaSource, list[Reading]]:
    """The source and the last rows of `history`. Live rows fall on its clock, or else on that of the training rows."""
    plant, last = forecaster.plant, forecaster.trained_on[1]
    connection, named = load_connection(file, plant), plant.file.data.zone
    zone = parse_zone(named) if named else last.tz or gettz()
    rows: Iterable[Reading] = ()
    if history is not None:
        aligned = align(plant, history)
        last = aligned.times[-1]
        rows = readings_of(aligned, start=max(0, len(aligned.times) - MOST_EARLIER))
    east = 0 if last.tz else microseconds(datetime.now(zone).utcoffset() or timedelta(0))
    earlier = [reading.shifted(-east) for reading in rows]
    # An export made just now ends with a row that is still open.
    if earlier and earlier[-1].time > now() + microseconds(plant.step):
        raise StgraphError(f"the history ends at {last}, which is still to come; is its `zone` that of this machine?")
    source = OpcUaSource(plant, connection, zone, instant(last) - east)
    return source, [reading for reading in earlier if reading.time <= now()]
