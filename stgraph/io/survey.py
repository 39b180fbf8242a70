"""What data holds, found without a plant file."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from stgraph.arrays import Rows
from stgraph.errors import StgraphError
from stgraph.io.aligned import Aligned
from stgraph.io.alignment.clock import rounded
from stgraph.io.alignment.conflicts import SeveralMachines
from stgraph.io.alignment.fleet import align_fleet
from stgraph.io.alignment.rows import MAX_CELLS, event_times, time_index, usual_step
from stgraph.io.alignment.runs import find_clash, run_starts, run_tags
from stgraph.io.alignment.screening import WILD, screen
from stgraph.io.alignment.table import fill_table
from stgraph.io.sources.discovery import Data
from stgraph.io.sources.store import NO_CLOCK_STEP, TagStore
from stgraph.io.times import Times, microseconds, spacing
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.plant.plant import ELAPSED, Plant
from stgraph.plant.sensor import Sensor
from stgraph.plant.sources import DataSettings

WINDOW = 24  # a draft's, and so the steps of silence that end a run


@dataclass(frozen=True, eq=False)
class Survey:
    table: pd.DataFrame  # a column per tag that can be a sensor, indexed by time; NaN where there is no reading
    run: Rows
    step: timedelta  # the usual time between rows; a minute where there is no clock
    lengthened: bool  # `step` is longer than that, since the table would be too large
    clock: bool
    irregular: bool  # `step: event` suits it, and `table` has a row per event
    on_change: list[str]  # tags that seem to be logged only when they change; held in `table`
    states: dict[str, dict[str, float]]  # the numbers given to mode tags
    units: dict[str, str]
    text: list[str]  # columns of free text or further times, which cannot be sensors
    settings: dict[str, Any]  # what the plant file's `data:` should say
    machine: pd.Categorical | None = None  # of each row, in a fleet


@dataclass(frozen=True)
class _Logging:
    """How one tag is logged."""

    count: int
    spacing: int
    regular: bool
    always_changes: bool
    revisits: bool  # it moves among a few levels, as a setpoint does

    @classmethod
    def of(cls, times: Times, values: np.ndarray) -> "_Logging":
        usual, gaps = spacing(times), np.diff(times)
        on_time = np.abs(gaps - usual) <= 0.3 * usual
        regular = bool(usual and on_time.mean() >= 0.6)
        usual = int(gaps[on_time].mean()) if regular else usual
        changes = len(values) < 2 or (np.diff(values) != 0).mean() > 0.98
        return cls(len(times), usual, regular, changes, len(np.unique(values[:1000])) <= min(len(values), 1000) / 2)


def survey(data: Data, settings: DataSettings | None = None) -> Survey:
    settings = settings or DataSettings()
    try:
        return _survey(data, settings)
    except SeveralMachines as found:
        if settings.fleet:
            raise
        return _survey(data, settings.model_copy(update={"fleet": found.heading}))


def _survey(data: Data, settings: DataSettings) -> Survey:
    with TagStore(data, settings) as store:
        store.read()
        if count := time_index(store):
            return survey(data, settings.model_copy(update={"time": [count]}))
        if not settings.fleet and (fleet := _fleet_of_files(store)):
            return survey(data, settings.model_copy(update={"fleet": fleet}))
        spacings = [spacing(np.sort(table.time.times)) for table in store.tables]
        shortest = rounded(min(filter(None, spacings), default=microseconds(NO_CLOCK_STEP)))
        stores = list(store.machines.values()) if settings.is_fleet else [store]
        starts = {own: run_starts(own, shortest, drafting=not settings.fleet) for own in stores}
        logged, text = _numeric_tags(stores)
        columns = {name: [name] for name in logged}
        stamps = {own: event_times(own, columns) for own in stores}
        longest = max(stamps.values(), key=len)
        step, irregular, on_change = _sampling(logged, len(longest))
        rows = sum(int(np.count_nonzero(np.diff(each // step))) for each in stamps.values())
        lengthened = 1 + rows * len(logged) // MAX_CELLS
        step *= lengthened
        usual = usual_step(longest) if irregular else timedelta(microseconds=step)
        found = settings.model_dump(mode="json", exclude_unset=True)
        found |= {"dates": store.date_order} if store.date_order and not settings.dates else {}
        content: dict[str, Any] = {
            "name": "the data",
            "step": "event" if irregular else usual,
            "window": WINDOW,
            "horizon": 1,
            "data": found,
            "stages": {"all": list(logged)},
            "targets": list(logged)[:1],
            # With a `valid` range, codes are read as they are, for the draft to list.
            "sensors": {name: {"on_change": name in on_change, "valid": [-WILD, WILD]} for name in logged},
        }
        plant = bind(PlantFile.parse(content), logged, usual)

        def align_one(plant: Plant, own: TagStore) -> Aligned:
            return fill_table(plant, own, columns, stamps[own] if irregular else None, starts[own], learn_states=True)

        aligned = align_fleet(plant, store, columns, True, align_one) if settings.is_fleet else align_one(plant, store)
        units = {
            table.tags[name]: unit
            for table in store.tables
            for place, name in table.roles.values.items()
            if name and (unit := table.layout.units[place].strip("[]() ")) not in ("", "-")
        }
        clock = all(table.clock for table in store.tables) or settings.interval is not None
    table = pd.DataFrame(aligned.readings[:, : len(logged)], aligned.times, plant.tags, copy=False)
    states = {name: detail.states for name, detail in aligned.plant.details.items() if detail.states}
    sampling = usual, lengthened > 1, clock, irregular, on_change
    return Survey(table, aligned.run, *sampling, states, units, text, found, aligned.machine)


def _fleet_of_files(store: TagStore) -> str | None:
    """Files with the same tags and times, and other readings, are machines. In folders of several, those are."""
    if not (clash := find_clash(store)) or clash[0].grid is clash[1].grid:
        return None
    first, second = (table.path for table in clash)
    if first and first == second:
        return None
    paths = {table.path for table in store.tables if table.path}
    folders = first and second and first.parent != second.parent and len({path.parent for path in paths}) < len(paths)
    return "folders" if folders else "files"


def _numeric_tags(stores: list[TagStore]) -> tuple[dict[str, _Logging], list[str]]:
    """The tags that can be sensors, and the names of the others. In a fleet, the machine with most samples tells."""
    logged, text = {}, run_tags(stores[0])
    for name in stores[0].names:
        sizes = [sum(piece.values.length for piece in own.pieces([name])) for own in stores]
        store = stores[int(np.argmax(sizes))]
        if name in (*text, ELAPSED) or not store.pieces([name]):
            continue
        tag = store.tag([name])
        screened = screen(tag, Sensor(), learn_states=True)
        read = np.flatnonzero(~np.isnan(screened.values))
        if tag.timeline.repeats:  # the last at each time stands
            read = np.delete(read, np.flatnonzero(np.diff(tag.timeline.times[read]) == 0))
        if "mixed units" in screened.masked or np.sum(screened.masked.get("text", 0)) > 10 * len(read):
            text.append(name)
        else:
            logged[name] = _Logging.of(tag.timeline.times[read], screened.values[read])
    if not any(each.count for each in logged.values()):
        raise StgraphError(f"{stores[0].tables[0].name} has no column of numbers")
    return logged, text


def _sampling(logged: dict[str, _Logging], stamps: int) -> tuple[int, bool, list[str]]:
    """The usual step, whether the rows are irregular events, and the tags that are logged on change."""
    live = {name: each for name, each in logged.items() if each.count}
    regular = [each for each in live.values() if each.regular]
    paced = sorted((each for each in regular or live.values() if each.spacing), key=lambda each: each.spacing)
    # The step of the tag that gives the median sample, so that a few slow or fast tags do not set it.
    weights = np.cumsum([np.sqrt(each.count) for each in paced])
    usual = paced[np.searchsorted(weights, weights[-1] / 2)].spacing if paced else microseconds(NO_CLOCK_STEP)
    step = rounded(usual, within=0.02 if regular else 0.3)
    if not regular and paced and np.median([each.count for each in live.values()]) > stamps / 2:
        return step, True, []
    sparse = {name: each for name, each in live.items() if not each.regular and each.count < stamps / 2}
    return (
        step,
        False,
        [name for name, each in sparse.items() if each.always_changes and (each.revisits or not regular)],
    )
