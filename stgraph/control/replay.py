"""Advice set against history: what would have been advised, what was done, and what came of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stgraph import markup
from stgraph.arrays import Rows
from stgraph.control.advice import Advice, Refusal
from stgraph.control.adviser import Adviser
from stgraph.control.controller import Controller
from stgraph.control.goals import Goal
from stgraph.control.input_checks import SETTINGS as CHECKS
from stgraph.control.input_checks import RecentCorrections, check_ages, freshness_of
from stgraph.data.known import known_after
from stgraph.data.recording import Recording
from stgraph.data.validation import Validated
from stgraph.errors import StgraphError
from stgraph.forecasting.soft_estimates import SoftEstimates
from stgraph.formatting import number, quantity
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.rows import blocks_of
from stgraph.progress import progress

MOST_ORIGINS = 500  # by default; each costs a forecast
CLEAR = 0.95, 1.05  # the ratios of two errors between which neither is called the smaller
VERDICTS = "bears the gains out", "is too close to tell", "speaks against the gains"
OF_CONTROLS = "setting", "advised_move", "actual_move", "advised_net_move", "actual_net_move"
OF_GOALS = "held", "advised_effect", "predicted_effect", "others_effect", "realised_effect"


@dataclass(frozen=True, eq=False, repr=False)
class AdviceReplay:
    """`table` has a row for each advice. Net moves and effects are those at the end of its horizon.

    The `predicted_effect` is that of the actual moves, and `others_effect` is its part from controls that the advice
    does not move. The `realised_effect` is the measurement less `held`.
    """

    table: pd.DataFrame
    goals: list[Goal]
    controls: list[str]
    units: dict[str, str]  # by sensor

    def _repr_html_(self) -> str:
        return markup.card("Advice against history", markup.lines(str(self)), markup.frame(self.table))

    def __repr__(self) -> str:
        table, given = self.table, self.table[~self.table["refused"]]
        first, last = table["time"].iloc[[0, -1]]
        moving = given[[f"{name}_advised_move" for name in self.controls]].any(axis=1).sum()
        lines = [
            f"Asked {len(table):,} times from {first} to {last}: "
            f"{moving:,} to move, {len(given) - moving:,} to hold, {len(table) - len(given):,} refused."
        ]
        if len(given) < len(table):
            lines.append(f"The first refusal: {table['reason'][table['refused']].iloc[0]}")
        if len(given):
            lines += [_of_control(given, name, self.units[name]) for name in self.controls]
            lines += [_of_goal(given, goal, self.units[goal.sensor]) for goal in self.goals]
        if learned := table["learned"].mean():
            lines.append(f"The model learned from {learned:.0%} of these rows, which flatters it.")
        return "\n".join([*lines, "Nobody followed this advice, so its effects are the model's word and not a trial."])


def replay(adviser: Adviser, recording: Recording, origins: Rows) -> AdviceReplay:
    """Each advice is what `advise` gives for the rows up to its origin."""
    controller, validated = adviser.prepared(recording[: origins[0] + 1]), adviser.forecaster.validated(recording)
    forecaster, soft, rows = adviser.forecaster, SoftEstimates(adviser.forecaster), []
    corrections, monitor, done = RecentCorrections(recording.plant, forecaster.lookback), Monitor(forecaster), 0
    freshness = freshness_of(forecaster)
    with progress("replay", len(origins)) as update:
        for end in origins + 1:
            if (first := end - forecaster.lookback - CHECKS.warm_up) > done:
                monitor, freshness, done = Monitor(forecaster), freshness_of(forecaster), first
            for block in blocks_of(recording[:end], done):
                corrections.note(monitor.assess(block))
            freshness.take(recording[:end], end - done)
            history, done = validated[:end][adviser.recent(recording)], end
            if recording.plant.known:
                history = history.with_known_ahead(known_after(recording, end - 1, recording.run_end[end - 1] + 1))
            try:
                advice = adviser.advise(
                    history, estimates=soft.at(validated, end - 1), correction=adviser.correction(validated[:end])
                )
                check_ages(recording.plant, freshness.ages(), adviser.needed)
                corrections.check(forecaster, history, adviser.sensors, controller.error[-1])
                rows.append({"refused": False, "reason": advice.reason} | _outcome(controller, advice, validated, end))
            except Refusal as refusal:
                rows.append({"refused": True, "reason": str(refusal)})
            update(len(rows))
    columns = [f"{name}_{each}" for name in adviser.controls for each in OF_CONTROLS]
    columns += [f"{name}_{each}" for name in adviser.sensors for each in OF_GOALS]
    table = pd.DataFrame(rows, columns=["refused", *columns, "reason"])
    seen = forecaster.seen(recording)
    table.insert(0, "learned", (seen.start <= origins) & (origins < seen.stop))
    table.insert(0, "time", recording.times[origins])
    units = {name: detail.unit for name, detail in recording.plant.details.items()}
    return AdviceReplay(table, adviser.goals, adviser.controls, units)


def replayed_rows(recording: Recording, start: int, stop: int, every: int | None) -> Rows:
    """The origins with a window before them and a horizon after them."""
    origins = recording.origins(start)
    origins = origins[origins < recording.run_end[origins]]
    origins = origins[(origins < stop) & (origins - recording.run_start[origins] >= recording.plant.window - 1)]
    if not len(origins):
        raise StgraphError("no row to replay has a window of data before it and a horizon after it; give more rows")
    if every is not None and every < 1:
        raise StgraphError(f"--every is a number of rows, at least 1, not {every}")
    return origins[:: every or -(-len(origins) // MOST_ORIGINS)]


def _outcome(controller: Controller, advice: Advice, recording: Validated, end: int) -> dict[str, float]:
    """For the advice that was given before the row `end`."""
    plant, outcome = recording.plant, dict[str, float]()
    stop = min(end + plant.horizon, recording.run_end[end - 1] + 1)
    start = max(recording.run_start[end - 1], end - plant.window)
    values = pd.DataFrame(recording.values[start:stop], columns=plant.sensors).ffill()[end - 1 - start :]
    for name, now in advice.present.items():
        moves = (each.iloc[step] - now for step in (0, -1) for each in (advice.plan[name], values[name][1:]))
        outcome |= dict(zip((f"{name}_{each}" for each in OF_CONTROLS), [now, *moves], strict=True))
    settings = values[plant.controls].to_numpy()[:, controller.sources]
    unmoved = np.where(np.isin(plant.controls, controller.controls)[controller.sources], settings[0], settings)
    predicted, others = (controller.source_gains.effect(each, values.iloc[0].to_dict()) for each in (settings, unmoved))
    for place, name in enumerate(controller.sensors):
        # A target that is seldom measured is judged at its last measurement within the horizon.
        measured = recording.measured[end : min(stop, end + plant.horizons[name]), plant.position[name]]
        step = max(np.flatnonzero(np.isfinite(measured)), default=max(plant.horizons[name], 1) - 1)
        held, realised = advice.held[name].iloc[step], measured[step] if step < len(measured) else np.nan
        advised = advice.expected[name].iloc[step] - held
        effects = held, advised, predicted[step, place], others[step, place], realised - held
        outcome |= dict(zip((f"{name}_{each}" for each in OF_GOALS), effects, strict=True))
    return outcome


def _of_control(table: pd.DataFrame, name: str, unit: str) -> str:
    advised, actual = table[f"{name}_advised_net_move"], table[f"{name}_actual_net_move"]
    sizes = f"advised {quantity(advised.abs().mean(), unit, 3)}, actual {quantity(actual.abs().mean(), unit, 3)}"
    both = (advised * actual)[lambda product: product != 0]
    agree = f"; in {(both > 0).mean():.0%} of the {len(both):,} cases with both, they went the same way" * bool(
        len(both)
    )
    return f"{name}: mean move over a horizon {sizes}{agree}."


def _of_goal(table: pd.DataFrame, goal: Goal, unit: str) -> str:
    known = table[[f"{goal.sensor}_{each}" for each in OF_GOALS]].dropna()
    held, advised, predicted, others, realised = known.to_numpy().T
    if not len(held):
        return f"{goal.sensor}: not measured after any advice."
    without, allowed = (np.sqrt(np.mean(np.square(each))) for each in (realised, realised - predicted))
    was, would_be = (
        quantity(abs(each - each.clip(goal.low, goal.high)).mean(), unit, 3)
        for each in (held + realised, held + realised - predicted + others + advised)
    )
    if not predicted.round(12).any():
        check = "No move had time to act, so nothing tests the gains"
    else:
        verdict = VERDICTS[np.searchsorted(CLEAR, allowed / without)]
        errors = f"{quantity(allowed, unit, 3)} with the actual moves' predicted effect and {number(without, 3)}"
        check = f"The forecast's RMS error is {errors} without it, which {verdict}"
    return (
        f"{goal.sensor} (goal {goal}): a horizon later it was off goal by {was} on average; "
        f"by the gains, the advised plan would have made that {would_be}. {check}."
    )
