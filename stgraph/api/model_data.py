"""Data as a trained model takes it: with that model's sensors, of one machine, and between two times."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from stgraph.data.reading import read
from stgraph.data.recording import Recording
from stgraph.forecasting import fleet
from stgraph.forecasting.forecaster import Forecaster
from stgraph.io.alignment.conflicts import SeveralMachines
from stgraph.io.sources.discovery import Data
from stgraph.io.sources.machines import MachineNames
from stgraph.plant.plant import Plant

Reader = Callable[[Plant, Data, str | None], Recording]


def read_for(forecaster: Forecaster, data: Data | Recording, machine: str | None, reader: Reader = read) -> Recording:
    machine, plant, machines = fleet.asked_for(forecaster, machine), forecaster.plant, list(forecaster.machines)
    if isinstance(data, Recording):
        data = data.under(plant)
        if machine and data.machines:
            return data[data.machines[MachineNames(machines).among(list(data.machines), machine)]]
        return replace(data, machine=pd.Categorical([machine]).repeat(len(data))) if machine else data
    try:
        return reader(plant, data, machine)
    except SeveralMachines as found:  # one table, for a fleet that came as files or under another heading
        if not machines:
            raise
        file = plant.file.changed({"data": {"fleet": found.heading}})
        return replace(reader(replace(plant, file=file), data, machine), plant=plant)


def ranks(recording: Recording, since: str | pd.Timestamp | None, until: str | pd.Timestamp | None) -> tuple[int, int]:
    """Of the first row at or after `since`, and of the first after `until`."""
    start = 0 if since is None else recording.row_at(since)
    if until is None:
        return start, len(recording)
    recording.row_at(until)  # refuses what is not a time
    return start, recording.row_at(pd.Timestamp(until) + pd.Timedelta(1, recording.times.unit))
