"""Control plans: a column per control or known input, with or without a time column."""

import numpy as np
import pandas as pd

from stgraph.arrays import Rows, Table, forward_filled
from stgraph.data.derived import with_derived_controls
from stgraph.data.known import warn_of_held
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError, nearest, some
from stgraph.formatting import number
from stgraph.io.alignment.screening import screen
from stgraph.io.frames import as_frames
from stgraph.io.sources.discovery import Source
from stgraph.io.sources.headings import is_heading
from stgraph.io.sources.store import TagStore
from stgraph.io.times import DAY, NO_DATE, Times, instants, to_index
from stgraph.plant.names import fold
from stgraph.plant.plant import MACHINE, Plant
from stgraph.plant.sources import DataSettings
from stgraph.progress import log

Plan = Source


def read_plan(plan: Plan, history: Recording) -> Table:
    """Each control's value (horizon, control) over the steps after the last row; NaN where the plan leaves it held.

    Without times, the rows are the steps. A value holds until the next one. In a fleet, `history` is one machine's,
    and a plan that has a column of machines holds the controls of those that it leaves out.
    """
    return with_derived_controls(_read(plan, history, history.plant.controls), history)


def with_known(history: Recording, plan: Plan | None) -> Recording:
    """With the future of the known inputs that the plan gives, which overrules the data's. It names those left held."""
    if plan is not None and history.plant.known:
        given = _read(plan, history, history.plant.known)
        history = history.with_known_ahead(np.where(np.isnan(given), history.known_ahead, given))
    warn_of_held(history)
    return history


def _read(plan: Plan, history: Recording, sensors: list[str]) -> Table:
    plant, now = history.plant, history.times[-1:].as_unit("us")
    plan = as_frames(plan, [control for control in plant.controls if control not in plant.derived])
    values, anything = np.full((plant.horizon, len(sensors)), np.nan), False
    with _opened(plan, history) as store:
        where = "the plan" if isinstance(plan, pd.DataFrame) else str(plan)
        notes = [name for name in store.names if is_heading("unit", name) and name not in plant.position]
        columns = [name for name in store.names if fold(name) != "step" and name not in notes]
        controls = {name: _control(plant, name, where) for name in columns}
        store.read(step=plant.step, near=int(now.tz_localize(None).asi8[0]))
        if dropped := next(iter(store.read_log.dropped), None):
            raise StgraphError(f"{where} has a row with {dropped[1]}")
        if store.settings.is_fleet:
            if unknown := [name for name in store.machines if name not in (store.settings.machines_in_training or ())]:
                hint = nearest(unknown[0], store.settings.machines_in_training or ())
                raise StgraphError(f"{where} is for the machine {unknown[0]!r}, which the data does not have; {hint}")
            if (machine := next(iter(history.machines))) not in store.machines:
                return values
            store = store.machines[machine]
        for name, control in controls.items():
            tag = store.tag([name])
            screened = screen(tag, plant.details[control], learn_states=False)
            if not np.diff(tag.timeline.times[~np.isnan(screened.values)]).all():
                raise StgraphError(f"{where} sets {name!r} twice for the same time")
            for reason, example in screened.examples.items():
                problem = "outside its `valid` limits" if reason == "outside valid" else "not a value that it can take"
                if reason == "unknown state":
                    problem += f"; its states are {some(plant.details[control].states, 8)}"
                raise StgraphError(f"{where} sets {name!r} to {example!r}, which is {problem}")
            _check_states(screened.values, control, history, where)
            steps = _steps(store, tag.timeline.times, history, where)
            given = ~np.isnan(screened.values) & (steps <= plant.horizon)
            anything |= bool(given.any())
            if control not in sensors:
                continue
            values[steps[given] - 1, sensors.index(control)] = screened.values[given]
            if np.isfinite(screened.values[~given]).any():
                log.warning("%s: values of %s past the horizon of %d steps have no effect", where, name, plant.horizon)
    if not anything:
        end = history.after(-1, plant.horizon)[0]
        raise StgraphError(f"{where} sets no control between {now[0]}, the last row of data, and {end}")
    return forward_filled(values)


def _check_states(settings: Table, sensor: str, history: Recording, where: str) -> None:
    """A valve that reads `closed`, `open` or a position may take any position."""
    words = history.plant.categories.get(sensor, {})
    others, past = (
        each[np.isfinite(each) & ~np.isin(each, list(words))]
        for each in (settings, history.values[:, history.plant.position[sensor]])
    )
    if len(words) > 1 and len(others) and not len(past):
        raise StgraphError(
            f"{where} sets {sensor!r} to {number(others[0])}, but its states are {some(words.values(), 8)}"
        )


def _opened(plan: Plan, history: Recording) -> TagStore:
    data = history.plant.file.data
    settings = DataSettings(tag="none", decimal=data.decimal)
    store = TagStore(plan, settings)
    headings = [name for name in (data.fleet_column, MACHINE) if name and store.spellings(name)]
    if history.machine is None or not headings:
        return store
    machines = list(dict.fromkeys([*history.machine.categories, *(data.machines_in_training or ())]))
    return TagStore(plan, settings.model_copy(update={"fleet": headings[0], "machines_in_training": machines}))


def _control(plant: Plant, column: str, where: str) -> str:
    given = plant.controls + plant.known
    named = {fold(name): control for control in given for name in (*plant.details[control].aliases, control)}
    if not (control := column if column in given else named.get(fold(column))):
        hint = nearest(column, given) if given else f"{plant.name} has none"
        raise StgraphError(f"{where} has the column {column!r}, which is not a control; {hint}")
    if control in plant.derived:
        raise StgraphError(f"{where}: {column!r} is computed; plan {', '.join(plant.derived[control].inputs)} instead")
    return control


def _steps(store: TagStore, times: Times, history: Recording, where: str) -> Rows:
    """The first step, counted from 1, in which each row of the plan is in force."""
    table, now = store.tables[0], history.times[-1:].as_unit("us")
    if not table.clock:
        numbered = store.spellings("step")
        steps = store.tag(numbered).values if numbered else np.arange(1.0, len(times) + 1)
        if not (steps >= 1).all() or (steps % 1).any() or (np.diff(steps) <= 0).any():
            raise StgraphError(f"{where}: `step` counts upwards from 1, the step after the last row of data")
        return steps.astype(np.int64)
    wall = int(now.tz_localize(None).asi8[0])
    if not table.dated:
        # A time of day is the one nearest to the last row; a count of minutes starts from it.
        times = times - NO_DATE
        times += (
            wall if table.layout.kinds[table.roles.time[0]] != "clock" else (wall - times[0] + DAY // 2) // DAY * DAY
        )
    if now.tz and not store.zone:
        earlier, later = instants(times, now.tz)
        times = np.where(earlier > now.asi8[0], earlier, later)
    if times.min() <= now.asi8[0]:
        first = to_index(np.array([times.min()]), now.tz)[0]
        raise StgraphError(f"{where} has the time {first}, which does not lie after the last row of data, {now[0]}")
    return history.calendar.rows(times) - history.calendar.rows(now.asi8)
