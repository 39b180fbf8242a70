"""A fleet's forecaster as that of one machine: one that it has learned from, or a new one."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stgraph.arrays import Flags, Table, any_reading, last_known_rows
from stgraph.data.levels import quantiles
from stgraph.data.offsets import level_of
from stgraph.data.ranges import RANGES, Ranges, Signature
from stgraph.data.recording import Recording
from stgraph.data.windows import actuals
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.machines import Machine, widened
from stgraph.soft_sensors.soft_sensor import NEW_MACHINE
from stgraph.training.metrics import mean, ratio


@dataclass(frozen=True)
class NewMachineSettings:
    most_rows: int = 2**14  # from which its level is estimated; a service has to keep them
    least_doubt: float = 0.3  # in deviations: how far its level may lie from the fleet's, though all others agree
    chance: float = 2.5  # and how far the mean of a few rows may lie from its level; more shows that it is another
    judged_rows: int = 2048  # the latest of them, on which the forecasts are tried,
    origins: int = 64  # from so many origins


NEW = NewMachineSettings()


def as_machine(fleet: Forecaster, machine: Machine) -> Forecaster:
    """The same members, with inputs measured from the machine's own level."""
    scaler, what_if = fleet.graph.scaler, fleet.what_if
    limits = scaler.limits + machine.offset[:, None] * [1, 1, 0]
    graph = replace(fleet.graph, scaler=replace(scaler, centre=scaler.centre + machine.offset, limits=limits))
    if what_if:
        what_if = copy.deepcopy(what_if, {id(what_if.graph): graph})
        # Moved to this level, the fleet's settings could reach where no machine has been.
        ends = np.stack([machine.ranges.low, machine.ranges.high])[:, graph.controls]
        low, high = what_if.seen.new_tensor(graph.scaler.standardise(ends, graph.controls))
        for table in (what_if.seen, what_if.normal):
            table[:2] = table[:2].fmax(low).fmin(high)
    place = next((n for n, each in enumerate(fleet.machines.values()) if each is machine), NEW_MACHINE)
    hidden = [mode for each in fleet.machines.values() if each is not machine for mode in each.modes]
    return replace(
        fleet,
        graph=graph,
        what_if=what_if,
        normal_operation=fleet.normal_operation.moved(machine.offset, machine.ranges, machine.alarm_margin, hidden),
        quantiles={controls: each * machine.width for controls, each in fleet.quantiles.items()},
        relative_mae=fleet.relative_mae if np.isnan(machine.relative_mae) else machine.relative_mae,
        trained_on=(machine.trained_on[0], machine.trained_on[1]),
        opening=machine.opening,
        machines={},
        summary=machine.summary,
        soft_sensors=tuple(replace(sensor, machine=place) for sensor in fleet.soft_sensors),
    )


def shows_level(fleet: Forecaster, values: Table) -> Flags:
    """The rows in which a machine runs, and a target is read."""
    ranges, targets = fleet.normal_operation.ranges, fleet.graph.targets
    return any_reading(values, targets) & ~(ranges.in_stop(values, targets) & (abs(values) < ranges.zero).any(axis=1))


def as_new_machine(fleet: Forecaster, history: Recording) -> Forecaster:
    """From those of its rows that show its level, which may be none."""
    own = as_machine(fleet, _new_machine(fleet, history.values))
    if len(history) <= fleet.plant.horizon:
        return own
    share = _borne_out(own, history[-NEW.judged_rows :])
    if own.what_if:
        own.what_if.linear_share.mul_(own.what_if.linear_share.new_tensor(share))
    return replace(own, weights=own.weights * share)


def _borne_out(own: Forecaster, history: Recording) -> Table:
    """The share of each target's forecast change that came about, by least squares, with a prior of 1.

    On a machine that is less alike than was thought, the forecasts so fall back towards the last value.
    """
    count, fresh = len(history) - own.plant.horizon, np.where(history.age == 0, history.values, np.nan)
    windows, origins = own.windows(history), np.unique(np.linspace(0, count - 1, NEW.origins).astype(int))
    last = windows.last[origins, None]
    actual = actuals(replace(history, measured=fresh), origins) - last
    forecast = np.where(np.isnan(actual), np.nan, own.predict(windows, "recorded", origins) - last)
    prior = own.plant.horizon / count * mean(actual**2, (0, 1))
    share = ratio(mean(forecast * actual, (0, 1)) + prior, mean(forecast**2, (0, 1)) + prior)
    # A steady target's history says nothing.
    return np.where(prior > 0, share, 1).clip(0, 1)


def _new_machine(fleet: Forecaster, values: Table) -> Machine:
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
