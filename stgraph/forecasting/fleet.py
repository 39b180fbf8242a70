"""A fleet's model as the model of one machine. Whatever has a state, or starts from a last row, goes through here."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from stgraph.arrays import Flags, Table, any_reading, last_known_rows
from stgraph.data.levels import quantiles
from stgraph.data.offsets import level_of, shifted
from stgraph.data.ranges import RANGES, Ranges, Signature
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError, nearest, some
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.machines import Machine, opens_alike, widened
from stgraph.io.sources.machines import UNNAMED, MachineNames
from stgraph.progress import log


@dataclass(frozen=True)
class NewMachineSettings:
    most_rows: int = 2**14  # from which its level is estimated; a service has to keep them
    least_doubt: float = 0.3  # in deviations: how far its level may lie from the fleet's, though all others agree
    chance: float = 2.5  # and how far the mean of a few rows may lie from its level; more shows that it is another


NEW = NewMachineSettings()


class Stretch(NamedTuple):
    """Rows of one machine for which one forecaster holds."""

    machine: str | None
    forecaster: Forecaster
    recording: Recording  # all of the machine's rows
    start: int
    stop: int


def stretches(
    forecaster: Forecaster, recording: Recording, start: int = 0, stop: int | None = None
) -> Iterator[Stretch]:
    """The rows from rank `start` and before `stop`, machine by machine. A plant that is no fleet is one stretch.

    A new machine's level is estimated again each time its history has doubled, so no row is judged by later ones.
    """
    for name, own in recording.each_machine():
        ranks = recording.rank[recording.machines.get(name or "", slice(None))]
        first, end = ranks.searchsorted([start, len(recording) if stop is None else stop]).tolist()
        if first < end:
            yield from _stretches(forecaster, name, own, first, end)


def _stretches(fleet: Forecaster, name: str | None, history: Recording, first: int, end: int) -> Iterator[Stretch]:
    if not fleet.machines:
        yield Stretch(name, fleet, history, first, end)
    elif known := _known(fleet, name, history):
        yield Stretch(name, as_machine(fleet, known), history, first, end)
    else:
        warn_of_new(fleet, name)
        rows = np.flatnonzero(shows_level(fleet, history.values))[: NEW.most_rows]
        counts = 2 ** np.arange(len(rows).bit_length())
        for count, (since, until) in zip([0, *counts], pairwise([0, *rows[counts - 1], end]), strict=True):
            if max(since, first) < min(until, end):
                own = as_machine(fleet, new_machine(fleet, history.values[rows[:count]]))
                yield Stretch(name, own, history, max(int(since), first), min(int(until), end))


def latest(forecaster: Forecaster, recording: Recording) -> Iterator[Stretch]:
    """The last row of each machine."""
    for name, own in recording.each_machine():
        yield from _stretches(forecaster, name, own, len(own) - 1, len(own))


def only(forecaster: Forecaster, recording: Recording, purpose: str) -> Stretch:
    """`latest`, for what is done for one machine at a time."""
    if len(recording.machines) > 1:
        raise StgraphError(f"{purpose} is for one machine; name it with --machine: {some(recording.machines)}")
    return next(latest(forecaster, recording))


def asked_for(forecaster: Forecaster, machine: object) -> str | None:
    """A user's `--machine`, as the model spells it."""
    if machine is not None and not forecaster.machines:
        raise StgraphError("--machine is for a fleet's model; train one with `fleet` under `data` in the plant file")
    return None if machine is None else MachineNames(list(forecaster.machines))(str(machine).strip() or UNNAMED)


def by_name(forecaster: Forecaster, machine: object) -> Forecaster:
    """The forecaster of a machine that it has learned from; itself, if it is no fleet's."""
    name, known = asked_for(forecaster, machine), forecaster.machines
    if name is None and len(known) > 1:
        raise StgraphError(f"each machine has its own level; name one with --machine: {some(known)}")
    if name and name not in known:
        raise StgraphError(f"the model has not learned the level of a machine {name!r}; {nearest(name, known)}")
    return as_machine(forecaster, known[name or next(iter(known))]) if known else forecaster


def at_one_level(forecaster: Forecaster, recording: Recording) -> Recording:
    """All machines' rows as the fleet's forecaster takes them: for what is said of the fleet as a whole."""
    if not forecaster.machines or recording.machine is None:
        return recording
    levels = np.zeros((len(recording.machine.categories), forecaster.graph.nodes))
    for each in latest(forecaster, recording):
        levels[recording.machine.categories.get_loc(each.machine)] = each.forecaster.graph.scaler.centre
    return shifted(recording, levels, forecaster.graph.scaler.centre)


def _known(fleet: Forecaster, name: str | None, history: Recording) -> Machine | None:
    """By its name, or by being the very rows that were learned from."""
    alike = (each for each in fleet.machines.values() if each.trained_on[0] == history.times[0])
    same = (
        each
        for each in alike
        if np.ptp(np.nan_to_num(each.opening), axis=0).any() and opens_alike(each.opening, history)
    )
    return fleet.machines.get(name or "") or next(same, None)


def warn_of_new(fleet: Forecaster, name: str | None) -> None:
    note = "machine %s is new to the model, which takes it to be like %s, at the level that its own rows show"
    log.warning(note, name or UNNAMED, some(fleet.machines, 4))


def as_machine(fleet: Forecaster, machine: Machine) -> Forecaster:
    """The same members, with inputs measured from the machine's own level."""
    scaler, what_if = fleet.graph.scaler, fleet.what_if
    limits = scaler.limits + machine.offset[:, None] * [1, 1, 0]
    graph = replace(fleet.graph, scaler=replace(scaler, centre=scaler.centre + machine.offset, limits=limits))
    if what_if:
        what_if = copy.copy(what_if)
        what_if.graph, what_if._buffers = graph, dict(what_if._buffers)
        # Moved to this level, the fleet's settings could reach where no machine has been.
        ends = np.stack([machine.ranges.low, machine.ranges.high])[:, graph.controls]
        low, high = what_if.seen.new_tensor(graph.scaler.standardise(ends, graph.controls))
        what_if.seen, what_if.normal = what_if.seen.clone(), what_if.normal.clone()
        for table in (what_if.seen, what_if.normal):
            table[:2] = table[:2].fmax(low).fmin(high)
    return replace(
        fleet,
        graph=graph,
        what_if=what_if,
        normal_operation=fleet.normal_operation.moved(machine.offset, machine.ranges, machine.alarm_margin),
        quantiles={controls: each * machine.width for controls, each in fleet.quantiles.items()},
        relative_mae=fleet.relative_mae if np.isnan(machine.relative_mae) else machine.relative_mae,
        trained_on=(machine.trained_on[0], machine.trained_on[1]),
        opening=machine.opening,
        machines={},
    )


def shows_level(fleet: Forecaster, values: Table) -> Flags:
    """The rows in which a machine runs, and a target is read."""
    ranges, targets = fleet.normal_operation.ranges, fleet.graph.targets
    return any_reading(values, targets) & ~(ranges.in_stop(values, targets) & (abs(values) < ranges.zero).any(axis=1))


def new_machine(fleet: Forecaster, values: Table) -> Machine:
    """From those of its rows that show its level, which may be none."""
    scaler, ranges, known = fleet.graph.scaler, fleet.normal_operation.ranges, list(fleet.machines.values())
    values = np.where(ranges.classify(values, slice(None)) >= Signature.UNIT, np.nan, values)
    offset = _offset(fleet, values) if len(values) else np.zeros(fleet.graph.nodes)
    low, high = np.where(np.isnan(ranges.low), np.nan, quantiles(values, [RANGES.tail, 1 - RANGES.tail]))
    # An error in the level adds up over the horizon.
    width = np.max([each.width for each in known], axis=0) * np.sqrt(1 + fleet.plant.horizon / max(1, len(values)))
    never = pd.DatetimeIndex([fleet.trained_on[1]] * 2)
    ranges = widened(Ranges(low, high, ranges.stopped), ranges, scaler, offset)
    return Machine(offset, len(values), ranges, width, np.nan, never, fleet.opening)


def _offset(fleet: Forecaster, values: Table) -> Table:
    """It is drawn towards the fleet's level as far as the known machines agree, unless it plainly lies elsewhere."""
    scaler, level = fleet.graph.scaler, level_of(values, fleet.plant)
    unit = np.where(scaler.spread > 0, scaler.spread, np.inf)
    read, apart = np.isfinite(values), np.nan_to_num((level - scaler.centre) / unit)
    filled = np.take_along_axis(values, np.maximum(last_known_rows(read), read.argmax(axis=0)), axis=0)
    among = np.mean([(each.offset / unit) ** 2 for each in fleet.machines.values()], axis=0)
    doubt = np.sqrt(NEW.least_doubt**2 + among + max(0, abs(apart).max() - NEW.chance) ** 2)
    prior = np.where(np.isnan(level), 1e-6, doubt)
    return scaler.spread * fleet.normal_operation.level(np.nan_to_num((filled - scaler.centre) / unit), prior)
