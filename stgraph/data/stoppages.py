"""Which rows the plant file's `stopped` conditions exclude, and the stops of a plant that has none."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Rows, Table, any_reading, last_known_rows
from stgraph.data.levels import Levels
from stgraph.data.recording import Recording
from stgraph.plant.stoppage import Stoppage


@dataclass(frozen=True)
class StopSettings:
    most_off: float = 0.45  # the share of rows beyond which being off is part of normal running
    most_halfway: float = 0.05  # a tag that spends more of its time between off and on is varied, not switched off
    dips: float = 3  # and one that spends so many times as long there as off only dips
    whole_plant: float = 0.4  # the share of the tags that go with a stop
    cycles: int = 5  # so many stops at even intervals, or one in nearly each of so many runs, are a batch cycle


STOPS = StopSettings()


def stopped_rows(recording: Recording, conditions: list[Stoppage], watched: Mapping[str, Table]) -> NDArray[np.bool_]:
    """The rows of each stoppage and of the restart after it, judged by the `watched` sensors as known at each row."""
    plant = recording.plant
    stopped, first = np.zeros(len(recording), bool), recording.machine_start
    # A row in which nothing at all was logged is a gap in the record: the plant stays as it was.
    last_logged = last_known_rows(any_reading(recording.readings, plant.indices(plant.tags)))
    for condition in conditions:
        tag = watched[condition.when]
        met = np.isin(tag, condition.equals) | (np.isnan(tag) & (condition.blank == "stopped"))
        if condition.below is not None:
            met |= tag < condition.below
        if condition.above is not None:
            met |= tag > condition.above
        last_met = last_known_rows(met[last_logged] & (last_logged >= first))
        margin = condition.restart * plant.step if isinstance(condition.restart, int) else condition.restart
        stopped |= (last_met >= first) & (recording.clock - recording.clock[last_met] <= np.timedelta64(margin))
    return stopped


def without_rows(recording: Recording, stopped: NDArray[np.bool_]) -> Recording:
    """Each stoppage becomes an empty run of its own, so that no window, horizon or held value reaches across it."""
    run = np.append(0, np.cumsum((np.diff(recording.run) != 0) | np.diff(stopped)))
    values = measured = np.where(stopped[:, None], np.nan, recording.values)
    if recording.measured is not recording.values:
        measured = np.where(stopped[:, None], np.nan, recording.measured[:])
    return replace(recording, run=run, values=values, measured=measured, stopped=stopped)


@dataclass(frozen=True, eq=False)
class Stops:
    rule: Stoppage
    rows: NDArray[np.bool_]
    members: NDArray[np.bool_]  # the sensors that show a stop
    starts: pd.DatetimeIndex

    def left_out(self, recording: Recording) -> Recording:
        """As a `stopped` rule would have it."""
        return without_rows(recording, self.rows)

    def __str__(self) -> str:
        rule, count = self.rule, len(self.starts)
        return (
            f"the plant seems to stop {'once' if count == 1 else f'{count:,} times'}, first at {self.starts[0]}, for "
            f"{self.rows.sum():,} rows in all; to leave them out of everything, add to the plant file: stopped: "
            f"{{when: {json.dumps(rule.when, ensure_ascii=False)}, below: {rule.below:.12g}, blank: {rule.blank}}}"
        )


def find_stops(recording: Recording, levels: Levels | None = None) -> Stops | None:
    """A stop is the fall to near zero of several tags at once, with which much of the rest of the plant goes."""
    if (plant := recording.plant).stoppages:
        return None
    if len(recording.machines) > 1 or recording.offsets is not None:
        return _fleet_stops(recording)
    levels = levels or Levels(recording)
    off = levels.off
    halfway = ((levels.values < 2 * levels.off_below) & ~off).sum(axis=0)
    steady = halfway < np.minimum(STOPS.most_halfway * levels.counts, STOPS.dips * off.sum(axis=0))
    wide = levels.followers.sum(axis=1) >= max(3, STOPS.whole_plant * levels.varies.sum())
    leads = np.flatnonzero(steady & wide & (off.sum(axis=0) <= STOPS.most_off * levels.counts))
    fallen = np.array([(levels.followers[lead] & (off[off[:, lead]].mean(axis=0) > 0.5)).sum() for lead in leads])
    if not len(leads := leads[fallen >= max(2, 0.75 * fallen.max(initial=0))]):
        return None
    # Of tags that tell as much, the one that an engineer would name: no target, best a control, and steady.
    roles = [{"control": 2, "target": 0}.get(plant.roles.get(plant.sensors[lead], ""), 1) for lead in leads]
    lead = leads[np.lexsort((-(levels.deviation / levels.off_below)[leads], roles))[-1]]
    members, blank = levels.followers[lead], ~levels.known[:, lead]
    silent = levels.unusual[blank][:, members].sum() > levels.known[blank][:, members].sum() / 2
    below = float(f"{2 * levels.off_below[lead]:.2g}")
    rule = Stoppage(when=plant.sensors[lead], below=below, blank="stopped" if silent else "running")
    rows = stopped_rows(recording, [rule], {rule.when: recording.values[:, lead]})
    return None if _is_cycle(rows, recording) else Stops(rule, rows, members, recording.times[onsets(rows)])


def _fleet_stops(fleet: Recording) -> Stops | None:
    """Each machine is judged by itself, or one that runs at a low level would seem stopped. The rule is the mildest."""
    rows, found = np.zeros(len(fleet), bool), []
    for own in fleet.machines.values():
        machine = fleet[own]
        if fleet.offsets is not None and fleet.machine is not None:  # a stop is a fall to the true zero
            machine = replace(
                machine, values=machine.values + fleet.offsets[fleet.machine.codes[own.start]], offsets=None
            )
        if stops := find_stops(machine):
            rows[own] = stops.rows
            found.append(stops)
    if not found:
        return None
    alike = (stops for stops in found if stops.rule.when == found[0].rule.when)
    mildest = min(alike, key=lambda stops: stops.rule.below or 0)
    return replace(mildest, rows=rows, starts=fleet.times[onsets(rows)].sort_values())


def onsets(flags: NDArray[np.bool_]) -> Rows:
    return np.flatnonzero(np.diff(flags.astype(np.int8), prepend=0) > 0)


def _is_cycle(rows: NDArray[np.bool_], recording: Recording) -> bool:
    """Nights and weekends come at even intervals too, but those are whole days."""
    runs, intervals = len(np.unique(recording.run)), np.diff(recording.clock[onsets(rows)])
    if runs >= STOPS.cycles and len(np.unique(recording.run[rows])) > 0.8 * runs:
        return True
    if len(days := intervals / np.timedelta64(1, "D")) < STOPS.cycles - 1:
        return False
    usual = np.median(days)
    daily = round(usual) in (1, 7) and abs(usual - round(usual)) < 0.03
    return bool(np.mean(abs(days - usual) < 0.3 * usual) > 0.75 and not daily)
