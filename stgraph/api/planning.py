"""Comparing plans, and asking for one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from stgraph.control.advice import Advice, Refusal
from stgraph.control.adviser import Adviser
from stgraph.control.goals import Goals, parse_goals
from stgraph.control.input_checks import RecentCorrections, check_ages, freshness_of
from stgraph.control.replay import AdviceReplay, replay, replayed_rows
from stgraph.data.plans import Plan, read_plan, with_known
from stgraph.data.reading import read
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError, nearest
from stgraph.forecasting.caveats import checked, warn_if_no_better
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import forecast
from stgraph.forecasting.soft_estimates import SoftEstimates
from stgraph.io.sources.discovery import Data

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ["optimiser", "policy"]
HELD = "controls held"


def advise(adviser: Adviser, history: Recording, plan: Plan | None, method: str) -> Advice:
    _check_method(method)
    recent, forecaster = adviser.recent(history), adviser.forecaster
    validated = checked(forecaster, history := with_known(history, plan))
    given = None if plan is None else read_plan(plan, validated)
    if method == "policy":
        adviser.learn_policy(validated)
    estimates = SoftEstimates(forecaster).at(validated, len(validated) - 1)
    advice = adviser.advise(validated[recent], given, estimates=estimates, correction=adviser.correction(validated))
    freshness = freshness_of(forecaster)
    freshness.take(history[recent], len(history[recent]))
    check_ages(history.plant, freshness.ages(), adviser.needed)
    corrections = RecentCorrections.of(forecaster, history[recent])
    corrections.check(forecaster, validated[recent], adviser.sensors, adviser.error[-1])
    return advice


def replay_advice(
    adviser: Adviser, recording: Recording, rows: tuple[int | None, int], every: int | None, method: str
) -> AdviceReplay:
    """Without a first row it starts after the training rows, if the recording goes on for long enough."""
    _check_method(method)
    start, stop = rows
    if start is None:
        later = adviser.forecaster.seen(recording).stop
        start = later if (recording.origins(later) < stop).any() else 0
    origins = replayed_rows(recording, start, stop, every)
    warn_if_no_better(adviser.forecaster)
    try:
        before = recording[: origins[0] + 1]
        adviser.prepared(before)
        if method == "policy":
            adviser.learn_policy(before)
    except StgraphError as error:
        raise Refusal(f"{error}; a replay learns only from the rows before its first advice (--since)") from None
    return replay(adviser, recording, origins)


def prepare_to_serve(adviser: Adviser, data: Data | None) -> None:
    """A service must know at its start what it may move, and a model that was saved without gains does not."""
    if adviser.controller:
        return
    if data is None:
        raise Refusal(
            "this model was saved before gains were identified, and advice needs them; give --history with --opcua, "
            "or make the model again: stgraph train PLANT --data HISTORY --out MODEL"
        )
    adviser.prepared(read(adviser.forecaster.plant, data))


def _check_method(method: str) -> None:
    if method not in METHODS:
        raise StgraphError(f"there is no method {method!r}; {nearest(method, METHODS)}")


def plot(
    forecaster: Forecaster, history: Recording, plans: Mapping[str, Plan], level: float, goals: Goals | None
) -> "Figure":
    from stgraph.report.what_if import what_if_plot

    plant = forecaster.plant
    held = np.full((plant.horizon, len(plant.controls)), np.nan)
    settings = {HELD: held} | {name: read_plan(plan, history) for name, plan in plans.items()}
    if plant.known:  # of which each plan may give its own future
        each = zip([None, *plans.values()], settings.values(), strict=True)
        forecasts = [
            forecast(forecaster, with_known(history, plan), own[None] if plans else None, level)[0]
            for plan, own in each
        ]
    else:
        forecasts = forecast(forecaster, history, np.stack(list(settings.values())) if plans else None, level)
    return what_if_plot(settings, forecasts, level, parse_goals(goals, plant.targets) if goals else ())
