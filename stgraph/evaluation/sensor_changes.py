"""How a plant's sensors have changed since a model was trained."""

from dataclasses import replace

import numpy as np

from stgraph.data.recording import Recording
from stgraph.forecasting.forecaster import Forecaster
from stgraph.plant.binding import bind
from stgraph.plant.names import fold
from stgraph.plant.plant import Plant


def current_names(old: Plant, new: Plant) -> dict[str, str]:
    """What each old sensor is called now, by its name or an alias in either plant. Those that are gone are left out."""
    known = {fold(alias): sensor for sensor in new.sensors for alias in new.details[sensor].aliases}
    known |= {fold(sensor): sensor for sensor in new.sensors}
    pairs = ((sensor, fold(name)) for sensor in old.sensors for name in [*old.details[sensor].aliases, sensor])
    return {sensor: known[name] for sensor, name in pairs if name in known}


def sensor_changes(old: Forecaster, recording: Recording, start: int) -> list[str]:
    """A line for each change. A sensor is dead if it has no reading from row `start` on."""
    before, now = old.plant, recording.plant
    renamed = current_names(before, now)
    changes = [f"added: {sensor} ({_role(now, sensor)})" for sensor in now.sensors if sensor not in renamed.values()]
    changes += [f"removed: {sensor} ({_role(before, sensor)})" for sensor in before.sensors if sensor not in renamed]
    for was, sensor in renamed.items():
        if was != sensor:
            changes.append(f"renamed: {was} is now {sensor}")
        elif aliases := [name for name in now.details[sensor].aliases if name not in before.details[was].aliases]:
            changes.append(f"new alias: {sensor} is also read as {', '.join(aliases)}")
        if _role(before, was) != _role(now, sensor):
            changes.append(f"new role: {sensor} was {_role(before, was)} and is {_role(now, sensor)}")
    dead = np.compress(~recording.mask[recording.rank >= start].any(axis=0), now.sensors)
    return changes + [f"dead: {sensor} has no reading since {recording.sorted_times[start]}" for sensor in dead]


def _role(plant: Plant, sensor: str) -> str:
    return plant.roles.get(sensor, "context")


def with_new_names(old: Plant, new: Plant) -> Plant:
    """The old plant, able to find its sensors under the names that they have now."""
    sensors = {}
    for was, sensor in current_names(old, new).items():
        names = dict.fromkeys([*old.details[was].aliases, sensor, *new.details[sensor].aliases])
        if aliases := [name for name in names if fold(name) != fold(was)]:
            sensors[was] = {"aliases": aliases}
    return bind(old.file.changed({"sensors": sensors}), old.sensors, old.step)


def with_old_sensors(old: Plant, recording: Recording) -> Recording:
    """The recording's columns in the old plant's order. A sensor that it no longer has is missing throughout."""
    renamed = current_names(old, recording.plant)
    if list(renamed.values()) == recording.plant.sensors and len(renamed) == len(old.sensors):
        return replace(recording, plant=old)
    columns = [recording.plant.position[renamed[sensor]] if sensor in renamed else 0 for sensor in old.sensors]
    present = np.isin(old.sensors, list(renamed))
    values, measured, readings = (
        np.where(present, table[:, columns], np.nan)
        for table in (recording.values, recording.measured, recording.readings)
    )
    age, wait = recording.age[:, columns], recording.wait[:, columns]
    return replace(recording, plant=old, values=values, measured=measured, readings=readings, age=age, wait=wait)
