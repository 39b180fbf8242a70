"""Going through a fleet machine by machine. Whatever has a state, or starts from a last row, comes through here."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stgraph.data.offsets import shifted
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError, nearest, some
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.machines import Machine, opening_of
from stgraph.forecasting.one_machine import NEW, as_machine, as_new_machine, shows_level
from stgraph.io.sources.machines import UNNAMED, MachineNames
from stgraph.progress import log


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
                own = as_new_machine(fleet, history[rows[:count]])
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
    if name in fleet.machines:
        return fleet.machines[name]
    opening = opening_of(history)
    telling = len(np.unique(opening[np.isfinite(opening)])) > 2
    alike = (each for each in fleet.machines.values() if each.trained_on[0] == history.times[0] and telling)
    whole = (each for each in alike if each.opening.shape == opening.shape)
    return next((each for each in whole if np.allclose(each.opening, opening, equal_nan=True)), None)


def warn_of_new(fleet: Forecaster, name: str | None) -> None:
    note = "machine %s is new to the model, which takes it to be like %s, at the level that its own rows show"
    log.warning(note, name or UNNAMED, some(fleet.machines, 4))
