"""Files or DataFrames to readings on the plant's clock."""

from dataclasses import replace
from datetime import timedelta

from stgraph.errors import StgraphError, nearest, some
from stgraph.io.aligned import Aligned
from stgraph.io.alignment.rows import Columns, event_times, usual_step
from stgraph.io.alignment.runs import run_starts, run_tags
from stgraph.io.alignment.table import fill_table
from stgraph.io.frames import as_frames
from stgraph.io.sources.discovery import Data
from stgraph.io.sources.store import NO_CLOCK_STEP, TagStore
from stgraph.io.times import microseconds
from stgraph.plant.binding import LONGEST_STEP, bind
from stgraph.plant.description import PlantFile
from stgraph.plant.plant import Plant


def align(plant: PlantFile | Plant, data: Data) -> Aligned:
    """A `Plant` keeps the sensors that it has; a `PlantFile` takes those that its patterns match."""
    frozen = isinstance(plant, Plant)
    file = plant.file if isinstance(plant, Plant) else plant
    step = plant.step if isinstance(plant.step, timedelta) else NO_CLOCK_STEP
    reports = {sensor.reported for sensor in file.sensors.values() if sensor.reported}

    def resolve(store: TagStore) -> tuple[Plant, Columns]:
        bound = plant if isinstance(plant, Plant) else bind(plant, store.names, LONGEST_STEP)
        return bound, _columns(bound, store)

    with TagStore(as_frames(data, plant), file.data, reports) as store:
        if store.all_named:  # so a wrong name is reported at once, and other columns are never converted
            bound, columns = resolve(store)
            store.read(set(run_tags(store)).union(*columns.values()).__contains__, step)
        else:
            store.read(step=step)
            bound, columns = resolve(store)
        starts, events = run_starts(store, microseconds(step)), None
        if file.step == "event":
            events = event_times(store, {sensor: columns[sensor] for sensor in bound.tags_for(bound.targets)})
            bound = bound if frozen else bind(file, store.names, usual_step(events))
        if store.date_order and not frozen and not file.data.dates:
            # Next month's file may hold only days up to the twelfth.
            bound = replace(bound, file=file.changed({"data": {"dates_in_training": store.date_order}}))
        aligned = fill_table(bound, store, columns, events, starts, learn_states=not frozen)
        if not frozen and (good := store.good_flags()):  # and tomorrow's only bad flags
            file = aligned.plant.file.changed({"data": {"good_in_training": good}})
            aligned = replace(aligned, plant=replace(aligned.plant, file=file))
        taken = set(run_tags(store)).union(*columns.values())
        aligned.read_log.ignored += [name for name in store.names if name not in taken]
    _report_losses(aligned, columns)
    return aligned


def _columns(plant: Plant, store: TagStore) -> Columns:
    columns = {}
    for sensor in plant.tags:
        spellings = (found for name in (*plant.details[sensor].aliases, sensor) for found in store.spellings(name))
        columns[sensor] = [name for name in dict.fromkeys(spellings) if name == sensor or name not in plant.position]
    for needing, role in plant.roles.items():
        for sensor in plant.tags_for([needing]):
            if not columns[sensor]:
                others = [name for name in store.names if name not in plant.position]
                hint = f"; {nearest(sensor, others)} (a renamed tag goes under `aliases`)" if others else ""
                raise StgraphError(f"the data has no column {sensor!r}, which a {role} needs{hint}")
    return columns


def _report_losses(aligned: Aligned, columns: Columns) -> None:
    plant, read_log = aligned.plant, aligned.read_log
    unread = [each for each in read_log.masked if each.reason in ("text", "unknown state")]
    absent = [sensor for sensor in plant.tags if not columns[sensor]]
    dead = [sensor for sensor in plant.tags if columns[sensor] and not read_log.read.get(sensor)]
    odd = [f"{each.sensor} ({sum(each.counts):,} such as {each.example!r})" for each in unread]
    coded = [each for each in read_log.masked if each.reason in ("code", "wild value")]
    codes = [f"{each.sensor} ({sum(each.counts):,} such as {each.example})" for each in coded]
    for lead, names in (
        ("a code in place of a reading", codes),
        ("not in the data", absent),
        ("no valid reading", dead),
        ("text that is no number or known state", odd),
    ):
        if names:
            read_log.warn(f"{lead}, so masked: {some(names, 8)}")
