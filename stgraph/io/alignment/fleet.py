"""A fleet's readings: each machine is aligned by itself, on its own times, and the tables are laid end to end."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from stgraph.errors import some
from stgraph.io.aligned import Aligned
from stgraph.io.alignment.rows import Columns, NoReadings, check_size, no_readings
from stgraph.io.alignment.screening import screen
from stgraph.io.alignment.table import with_states
from stgraph.io.calendar import follows_wall_clock
from stgraph.io.sources.store import TagStore
from stgraph.io.times import microseconds
from stgraph.plant.plant import Plant
from stgraph.progress import about, progress


def align_fleet(
    plant: Plant, store: TagStore, columns: Columns, learn_states: bool, align: Callable[[Plant, TagStore], Aligned]
) -> Aligned:
    """`align` gives the table of one machine."""
    if learn_states:  # all machines number their modes alike
        worded = [sensor for sensor, names in columns.items() if any(piece.words for piece in store.pieces(names))]
        worded += [
            sensor for sensor, names in columns.items() if plant.details[sensor].category and store.pieces(names)
        ]
        found = {
            sensor: screen(store.tag(columns[sensor]), plant.details[sensor], True).new_states for sensor in worded
        }
        plant = with_states(plant, {sensor: states for sensor, states in found.items() if states})
    if follows_wall_clock(microseconds(plant.step)) and plant.file.step != "event":
        store.find_zone()
    parts: dict[str, Aligned] = {}
    with progress("Aligning", len(store.machines)) as update:
        for machine, own in store.machines.items():
            with about(machine):
                try:
                    parts[machine] = align(plant, own)
                except NoReadings:
                    own.read_log.warn("it has no reading of any sensor, and is left out")
            store.read_log.include(own.read_log, machine)
            check_size(plant, sum(len(part.times) for part in parts.values()))
            update(len(parts))
    if not parts:
        raise no_readings(plant)
    for machine, part in parts.items():
        if absent := [tag for tag in plant.tags if store.read_log.read.get(tag) and not part.read_log.read.get(tag)]:
            store.read_log.warn(f"machine {machine}: no reading, so masked: {some(absent, 8)}")
    return replace(_joined(parts), plant=plant, read_log=store.read_log)


def _joined(machines: dict[str, Aligned]) -> Aligned:
    first, *others = parts = list(machines.values())
    rows, runs = [len(part.times) for part in parts], [part.run[-1] + 1 for part in parts]
    starts, reported = np.cumsum([0, *rows]), {}
    for sensor in dict.fromkeys(sensor for part in parts for sensor in part.reported):
        known = [part.reported.get(sensor, np.full(count, count)) for part, count in zip(parts, rows, strict=True)]
        shifted = zip(known, starts, strict=False)
        reported[sensor] = np.concatenate([np.where(at < len(at), at + start, starts[-1]) for at, start in shifted])
    names = [name for part, count in zip(parts, runs, strict=True) for name in part.run_names or [""] * count]
    return replace(
        first,
        times=first.times.append([part.times for part in others]),
        run=np.concatenate([part.run for part in parts]) + np.cumsum([0, *runs[:-1]]).repeat(rows),
        readings=np.concatenate([part.readings for part in parts]),
        reported=reported,
        run_names=names if any(names) else [],
        machine=pd.Categorical.from_codes(np.arange(len(parts)).repeat(rows), list(machines)),
    )
