"""What needs an operator's attention at one row, the most urgent first. When all is well there is nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from stgraph.data.windows import steps_ahead
from stgraph.errors import some
from stgraph.forecasting.distribution import specified
from stgraph.formatting import duration, number, quantity
from stgraph.live.approval import Approvals
from stgraph.live.pipeline import Pipeline, RowResult
from stgraph.monitor.events import Priority
from stgraph.monitor.reasons import REASON_TEXTS
from stgraph.monitor.skill import compared
from stgraph.plant.plant import Plant

MOST_NAMED = 4


@dataclass(frozen=True)
class ConcernSettings:
    likely: float = 0.5  # chances of going off spec, from which it has medium
    possible: float = 0.2  # and low priority; the ordinary tail of an interval is no news


SETTINGS = ConcernSettings()


class TargetValue(NamedTuple):
    """A target's value, with what an operator must know before believing it."""

    value: float
    estimated: bool = False
    remark: str = ""

    def beyond(self, target: str, excess: float, unit: str) -> str:
        return f"{target} {'seems to be' if self.estimated else 'is'} {_beyond(excess, unit)}"

    def text(self, unit: str) -> str:
        return quantity(self.value, unit) + f" ({self.remark})" * bool(self.remark)


UNKNOWN = TargetValue(np.nan)


@dataclass(frozen=True)
class Concern:
    kind: str
    priority: Priority
    text: str
    detail: str
    sensors: list[str]
    since: pd.Timestamp | None = None  # of an event


def concerns(pipeline: Pipeline, result: RowResult, approvals: Approvals) -> list[Concern]:
    """Within a priority, the product comes before its causes, and the plant before the model."""
    plant = pipeline.plant
    if "stopped" in result.statuses:
        stopped = Concern("stopped", Priority.LOW, "The plant is stopped", "There are no forecasts or advice", [])
        return [*_unanswered(approvals), stopped]
    values = _current_values(plant, result)
    found = [
        *_off_goal(pipeline, values),
        *_off_spec(plant, values),
        *_unanswered(approvals),
        *_doubted_excursions(pipeline, result, values),
        *_overdue(pipeline, result),
        *_events(result),
        *_going_off_spec(plant, result, values),
        *_readings(pipeline, result),
        *_about_the_model(pipeline, result),
    ]
    return sorted(found, key=lambda each: list(Priority).index(each.priority))


def _current_values(plant: Plant, result: RowResult) -> dict[str, TargetValue]:
    """Of the targets. Between two assays the last one counts, until it is old."""
    statuses, ages, values = result.statuses, result.ages, {}
    for target, column in zip(plant.targets, plant.indices(plant.targets), strict=True):
        if ages.old[column] or statuses[column] in ("bad", "stale"):
            continue
        value = ages.last[column] if statuses[column] == "missing" else result.assessment.value[column]
        if statuses[column] == "corrected":
            values[target] = TargetValue(value, True, f"an estimate; it reads {number(ages.last[column])}")
        else:
            values[target] = TargetValue(
                value, False, f"{duration(age, 2)} old" if (age := ages.seconds[column]) else ""
            )
    return values


def _excess(value: float, low: float, high: float) -> float:
    """Signed, and zero for no value."""
    return float(np.nan_to_num(value - np.clip(value, low, high)))


def _beyond(excess: float, unit: str) -> str:
    return f"{quantity(abs(excess), unit, 3)} {'over' if excess > 0 else 'under'}"


def _off_goal(pipeline: Pipeline, values: dict[str, TargetValue]) -> list[Concern]:
    """Within the error of a one-step forecast a miss may be noise, and a band narrower than that cannot be held."""
    if not pipeline.adviser:
        return []
    found = []
    for goal, noise in zip(pipeline.adviser.goals, pipeline.adviser.error[0], strict=True):
        now, unit = values.get(goal.sensor, UNKNOWN), pipeline.plant.details[goal.sensor].unit
        if abs(excess := _excess(now.value, goal.low, goal.high)) > max(0, noise - (goal.high - goal.low)):
            text = f"{now.beyond(goal.sensor, excess, unit)} its goal"
            detail = f"{now.text(unit)}, against {goal} {unit}".rstrip()
            priority = Priority.HIGH if abs(excess) > noise else Priority.LOW
            found.append((abs(excess) / noise, Concern("goal", priority, text, detail, [goal.sensor])))
    return [concern for _, concern in sorted(found, key=lambda each: -each[0])]


def _off_spec(plant: Plant, values: dict[str, TargetValue]) -> Iterator[Concern]:
    for target, now in values.items():
        spec, unit = plant.details[target].spec, plant.details[target].unit
        if spec and (excess := _excess(now.value, *spec)):
            detail = f"{now.text(unit)}, against a limit of {quantity(spec[excess > 0], unit)}"
            yield Concern("spec", Priority.HIGH, f"{now.beyond(target, excess, unit)} its spec", detail, [target])


def _doubted_excursions(pipeline: Pipeline, result: RowResult, values: dict[str, TargetValue]) -> Iterator[Concern]:
    """The monitor may be wrong to correct a reading, so its estimate must not hide one beyond a goal or a spec."""
    plant, goals = pipeline.plant, pipeline.adviser.goals if pipeline.adviser else []
    bands = [(goal.sensor, "goal", (goal.low, goal.high)) for goal in goals]
    bands += [(target, "spec", spec) for target in plant.targets if (spec := plant.details[target].spec)]
    for target, name, band in bands:
        now, unit = values.get(target, UNKNOWN), plant.details[target].unit
        excess = _excess(result.ages.last[plant.position[target]], *band)
        if now.estimated and excess and excess * _excess(now.value, *band) <= 0:
            text = f"{target} reads {_beyond(excess, unit)} its {name}"
            detail = f"The monitor does not believe it, and estimates {quantity(now.value, unit)}"
            yield Concern(f"doubted {name}", Priority.MEDIUM, text, detail, [target])


def _going_off_spec(plant: Plant, result: RowResult, values: dict[str, TargetValue]) -> Iterator[Concern]:
    if result.answers is None:
        return
    for chances, place in zip(result.answers.p_off_spec.T, specified(plant), strict=True):
        target, steps = plant.targets[place], steps_ahead(plant)[:, place]
        worst, spec = np.where(steps >= 0, chances, 0).argmax(), plant.details[target].spec
        if spec and chances[worst] >= SETTINGS.possible and not _excess(values.get(target, UNKNOWN).value, *spec):
            priority = Priority.MEDIUM if chances[worst] >= SETTINGS.likely else Priority.LOW
            when = f"in {duration(steps[worst] * plant.step.total_seconds())}" if steps[worst] else "now"
            detail = f"{min(chances[worst], 0.99):.0%} chance {when}, with the controls held"
            yield Concern("forecast", priority, f"{target} may go off spec", detail, [target])


def _unanswered(approvals: Approvals) -> Iterator[Concern]:
    if approvals.unknown:
        yield Concern("write", Priority.HIGH, "A setpoint may or may not have been written", approvals.awaiting(), [])


def _needed(pipeline: Pipeline) -> list[str]:
    """By the advice."""
    return pipeline.adviser.needed if pipeline.adviser else []


def _overdue(pipeline: Pipeline, result: RowResult) -> Iterator[Concern]:
    plant, ages, needed = pipeline.plant, result.ages, _needed(pipeline)
    for sensor in dict.fromkeys([*needed, *plant.targets]):
        if not ages.old[column := plant.position[sensor]]:
            continue
        text, detail = f"{sensor} has had no reading yet", ""
        if np.isfinite(ages.seconds[column]):
            text = f"{sensor} has had no new reading for {duration(ages.seconds[column])}"
            detail = f"The last was {quantity(ages.last[column], plant.details[sensor].unit)}"
        yield Concern("old", Priority.HIGH if sensor in needed else Priority.MEDIUM, text, detail, [sensor])


def _events(result: RowResult) -> Iterator[Concern]:
    for event in result.assessment.events:
        if event.standing:
            suspects = [each.sensor for each in event.suspects]
            yield Concern("event", event.priority, event.kind.capitalize(), event.description, suspects, event.start)


def _readings(pipeline: Pipeline, result: RowResult) -> Iterator[Concern]:
    """Those of which nothing else tells."""
    plant, found, old = pipeline.plant, result.assessment, result.ages.old
    told = {each.sensor for event in found.events if event.standing for each in event.suspects}
    told |= {sensor for sensor in (*_needed(pipeline), *plant.targets) if old[plant.position[sensor]]}
    kinds: dict[str, list[str]] = {}
    for column, (sensor, status) in enumerate(zip(plant.sensors, result.statuses, strict=True)):
        texts = {"bad": "Marked bad by the server", "corrected": f"Corrected: {REASON_TEXTS[found.reason[column]]}"}
        if sensor not in told and (status in (*texts, "stale") or old[column]):
            kinds.setdefault(texts.get(status, "No new reading"), []).append(sensor)
    for text, sensors in kinds.items():
        priority = Priority.MEDIUM if plant.roles.keys() & sensors else Priority.LOW
        yield Concern("reading", priority, text, some(sensors, MOST_NAMED), sensors)


def _about_the_model(pipeline: Pipeline, result: RowResult) -> Iterator[Concern]:
    if pipeline.classifier and result.classes:
        name = max(result.classes, key=result.classes.__getitem__)
        if name != pipeline.classifier.classes[0]:
            detail = f"The classifier gives it {result.classes[name]:.0%}"
            yield Concern("class", Priority.MEDIUM, f"This looks like {name}", detail, [])
    if (skill := result.skill) and skill.retrain.any():
        targets = np.compress(skill.retrain, pipeline.plant.targets).tolist()
        figures = compared(targets, skill.recent[skill.retrain], skill.validation[skill.retrain])
        detail = f"The forecast's error, over that of repeating the last value, has grown: {figures}"
        yield Concern("model", Priority.LOW, "Retraining is likely to pay", detail, targets)
    if result.assessment.drifted:
        text = "The plant has long been unlike the training rows"
        yield Concern("model", Priority.LOW, text, "Accept it as normal, or train again", [])
