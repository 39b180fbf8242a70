"""Files or DataFrames to readings on the plant's clock."""

from dataclasses import replace
from datetime import timedelta

from stgraph.errors import StgraphError, nearest, some
from stgraph.io.aligned import Aligned
from stgraph.io.alignment.fleet import align_fleet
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


def align(plant: PlantFile | Plant, data: Data, machine: str | None = None) -> Aligned:
    """A `Plant` keeps the sensors that it has; a `PlantFile` takes those that its patterns match.

    Of a fleet, `machine` picks one, or names data that does not say whose it is.
    """
    frozen = isinstance(plant, Plant)
    file = plant.file if isinstance(plant, Plant) else plant
    step = plant.step if isinstance(plant.step, timedelta) else NO_CLOCK_STEP
    settings = file.data if frozen else file.data.model_copy(update={"machines_in_training": None})
    reports = {sensor.reported for sensor in file.sensors.values() if sensor.reported}

    def resolve(store: TagStore) -> tuple[Plant, Columns]:
        bound = plant if isinstance(plant, Plant) else bind(plant, store.names, LONGEST_STEP)
        return bound, _columns(bound, store)

    with TagStore(as_frames(data, plant), settings, reports, machine) as store:
        if store.all_named:  # so a wrong name is reported at once, and other columns are never converted
            bound, columns = resolve(store)
            store.read(set(run_tags(store)).union(*columns.values()).__contains__, step)
        else:
            store.read(step=step)
            bound, columns = resolve(store)
        targets = {sensor: columns[sensor] for sensor in bound.tags_for(bound.targets)}

        def align_one(bound: Plant, own: TagStore) -> Aligned:
            starts = run_starts(own, microseconds(step))
            events = event_times(own, targets) if file.step == "event" else None
            if events is not None and not frozen and own is store:
                bound = bind(file, store.names, usual_step(events))
            return fill_table(bound, own, columns, events, starts, learn_states=not frozen)

        if settings.is_fleet and file.step == "event" and not frozen:
            most = max((event_times(own, targets) for own in store.machines.values()), key=len)
            bound = bind(file, store.names, usual_step(most))
        aligned = (
            align_fleet(bound, store, columns, not frozen, align_one) if settings.is_fleet else align_one(bound, store)
        )
        if not frozen and (learned := _learned(store, aligned)):
            file = aligned.plant.file.changed({"data": learned})
            aligned = replace(aligned, plant=replace(aligned.plant, file=file))
        taken = set(run_tags(store)).union(*columns.values())
        aligned.read_log.ignored += [name for name in store.names if name not in taken]
    _report_losses(aligned, columns)
    return aligned


def _learned(store: TagStore, aligned: Aligned) -> dict[str, object]:
    """Next month's file may hold only days up to the twelfth, only bad flags, or only one machine."""
    found = {
        "dates_in_training": not store.settings.dates and store.date_order,
        "good_in_training": store.good_flags(),
        "machines_in_training": aligned.machine is not None and list(aligned.machine.categories),
    }
    return {key: value for key, value in found.items() if value}


def _columns(plant: Plant, store: TagStore) -> Columns:
    columns = {}
    for sensor in plant.tags:
        spellings = (found for name in (*plant.details[sensor].aliases, sensor) for found in store.spellings(name))
        columns[sensor] = [name for name in dict.fromkeys(spellings) if name == sensor or name not in plant.position]
    for needing, role in (plant.roles | dict.fromkeys(plant.known, "known input")).items():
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
