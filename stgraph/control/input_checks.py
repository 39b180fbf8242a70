"""A failed instrument must not move a setpoint.

Advice is refused while it depends on an input that has been lost, or on a reading that the monitor doubts.
"""

from collections import deque
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import torch

from stgraph.arrays import Table
from stgraph.control.advice import Refusal
from stgraph.data.freshness import Ages, Freshness
from stgraph.data.recording import Recording
from stgraph.data.validation import Validated
from stgraph.forecasting.forecaster import Forecaster
from stgraph.formatting import duration
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.rows import Assessment, Assessments, Status, blocks_of
from stgraph.plant.plant import Plant


@dataclass(frozen=True)
class InputCheckSettings:
    warm_up: int = 300  # rows that a new monitor goes through before its statuses are used
    grace: int = 2  # rows for which the last good reading may stand in, so that one spike does not stop the advice
    perturbation: float = 2  # in standard deviations: the error of a lost input that is tried,
    sensitivity: float = 0.25  # and the share of its forecast's error by which a goal may then move


SETTINGS = InputCheckSettings()


def check_inputs(forecaster: Forecaster, history: Validated, goals: list[str], mvs: list[str], error: Table) -> None:
    """Raises `Refusal` by name. `error` is the likely error of each goal's forecast."""
    plant, ranges = history.plant, forecaster.normal_operation.ranges
    if ranges.in_stop(history.values[-1:], forecaster.graph.targets)[0]:
        raise Refusal(f"the plant seems to be stopped at {history.times[-1]}, and advice is for a running plant")
    if forecaster.in_unknown_stop(history, np.array([len(history) - 1]))[0]:
        raise Refusal("the plant seems to have just restarted, and advice is for a running plant")
    if history.stopped[-1]:
        return  # which the adviser says itself
    for sensor, rows in history.lost().items():
        column = plant.position[sensor]
        if rows <= SETTINGS.grace and rows < len(history) - history.run_start[-1] and sensor not in mvs:
            continue
        if sensor in (*goals, *mvs) or _is_sensitive(forecaster, history, column, rows, goals, error):
            since = history[history.failed_at(column) :]
            if since.faults[:, column].any():
                raise Refusal(f"{since.account(sensor, ranges)}; the advice depends on it")
            raise Refusal(f"{sensor} has had no reading from {since.times[0]} on; the advice depends on it")


def freshness_of(forecaster: Forecaster) -> Freshness:
    """With no rows yet. It knows how often each sensor was read in training, unless the model is an older one."""
    return Freshness(forecaster.plant, forecaster.summary.intervals if forecaster.summary else None)


def check_ages(plant: Plant, ages: Ages, sensors: list[str]) -> None:
    """Raises `Refusal` if one of them is overdue. An assay that stands from hours ago is not the plant's state."""
    for sensor, column in zip(sensors, plant.indices(sensors), strict=True):
        if ages.old[column]:
            age = duration(ages.seconds[column])
            raise Refusal(f"the last reading of {sensor} is {age} old, and the next is overdue")


def _is_sensitive(
    forecaster: Forecaster, run: Validated, column: int, rows: int, goals: list[str], error: Table
) -> bool:
    """Whether a goal's forecast depends on the last `rows` of this input, by finite differences."""
    graph, windows = forecaster.graph, forecaster.windows(run[-forecaster.lookback :])
    origins = torch.full((3,), len(windows.recording) - 1, device=windows.device)
    batch = windows.batch(origins, forecaster.lookback, hold_controls=True)
    trials = SETTINGS.perturbation * batch.past.new_tensor([[0], [1], [-1]]) * bool(graph.scaler.spread[column])
    batch.past[:, -rows:, column] += trials
    if column in graph.controls:
        batch.controls[..., graph.controls.index(column)] += trials
    with torch.no_grad():
        changes = forecaster.in_plant_units(forecaster(batch, planned=True))
    changes = changes[..., [graph.plant.targets.index(goal) for goal in goals]]
    return bool((abs(changes[1:] - changes[0]) > SETTINGS.sensitivity * error).any())


class RecentCorrections:
    """What the monitor put in place of readings in the latest `rows` rows."""

    def __init__(self, plant: Plant, rows: int) -> None:
        self.plant = plant
        self.rows: deque[dict[int, float]] = deque(maxlen=rows)

    @classmethod
    def of(cls, forecaster: Forecaster, history: Recording) -> Self:
        corrections, monitor = cls(history.plant, forecaster.lookback), Monitor(forecaster)
        for block in blocks_of(history, max(0, len(history) - forecaster.lookback - SETTINGS.warm_up)):
            corrections.note(monitor.assess(block))
        return corrections

    def note(self, found: Assessment | Assessments) -> None:
        for status, value in zip(np.atleast_2d(found.status), np.atleast_2d(found.value), strict=True):
            self.rows.append(
                {int(column): value[column] for column in np.flatnonzero(status == Status.CORRECTED.value)}
            )

    def doubted(self, rows: int) -> list[str]:
        return [self.plant.sensors[column] for column in sorted(set().union(*islice(reversed(self.rows), rows)))]

    def check(self, forecaster: Forecaster, history: Validated, goals: list[str], error: Table) -> None:
        """Raises `Refusal` if the goals' forecast hangs on readings that the monitor corrects in the newest row."""
        if history.faults[-1].any() or not (columns := list(self.rows[-1])):  # its estimates may use a fault
            return
        history = history[-forecaster.lookback :]
        values, held = history.values.copy(), np.full((1, self.plant.horizon, len(self.plant.controls)), np.nan)
        for row, corrections in zip(values[::-1], reversed(self.rows), strict=False):
            row[columns] = [corrections.get(column, row[column]) for column in columns]
        change = forecaster.predict(replace(history, values=values), held) - forecaster.predict(history, held)
        if (abs(change[..., [self.plant.targets.index(goal) for goal in goals]]) > error).any():
            raise Refusal(f"the monitor doubts the reading of {', '.join(self.doubted(1))}; the advice depends on it")
