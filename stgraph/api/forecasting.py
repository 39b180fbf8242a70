"""Forecasts from the last row, of a plant or of each machine of a fleet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from stgraph import markup
from stgraph.arrays import Table
from stgraph.data.plans import Plan, read_plan, with_known
from stgraph.data.recording import Recording
from stgraph.forecasting.caveats import checked, warn_of_unfamiliar
from stgraph.forecasting.distribution import Levels
from stgraph.forecasting.explanation import explain
from stgraph.forecasting.fleet import latest
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import Forecasts, NothingToStartFrom, forecast
from stgraph.plant.plant import MACHINE, Plant
from stgraph.progress import about, log
from stgraph.report.explanation_text import explanation_text

Named = TypeVar("Named", bound=Plan | None)
Plans = Plan | Mapping[str, Plan | None] | None


class Made(NamedTuple):
    """One forecast, with all that it was made from."""

    name: str  # of the plan
    forecaster: Forecaster
    history: Recording
    plan: Table | None
    forecasts: Forecasts

    def table(self) -> pd.DataFrame:
        return self.forecasts.to_frame().drop(columns="learned")

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """With the column `plan`, after a fleet's `machine`."""
        if self.history.machines and MACHINE not in table:
            table.insert(0, MACHINE, next(iter(self.history.machines)))
        table.insert(int(MACHINE in table), "plan", self.name)
        return table


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A `forecast`, the `contributions` that add up to its change, and the most alike past `episodes`."""

    plant: Plant
    forecast: pd.DataFrame
    contributions: pd.DataFrame
    episodes: pd.DataFrame

    def __repr__(self) -> str:
        return explanation_text(self.plant, self.contributions, self.episodes)

    def _repr_html_(self) -> str:
        return markup.card(f"The forecast of {self.plant.name}", markup.lines(repr(self)))


def named_plans(plan: Plan | Mapping[str, Named] | None) -> Mapping[str, Plan | Named]:
    return plan if isinstance(plan, Mapping) else {} if plan is None else {"plan": plan}


def forecast_table(
    forecaster: Forecaster, recording: Recording, plan: Plans, level: float, quantiles: Levels | None = None
) -> pd.DataFrame:
    """A plan that is None holds the controls."""
    made = _each_forecast(forecaster, recording, plan, level, quantiles)
    return _joined(made, [each.table() for each in made], plan)


def explained(
    forecaster: Forecaster, recording: Recording, plan: Plans, level: float, quantiles: Levels | None
) -> Explanation:
    made = _each_forecast(forecaster, recording, plan, level, quantiles)
    parts = [
        (each.table(), *explain(each.forecaster, each.history, each.forecasts.forecast[0], each.plan)) for each in made
    ]
    return Explanation(forecaster.plant, *(_joined(made, tables, plan) for tables in zip(*parts, strict=True)))


def _joined(made: list[Made], tables: Iterable[pd.DataFrame], plan: Plans) -> pd.DataFrame:
    """Only plans that were given by name get the column `plan`."""
    table = pd.concat(map(Made.labelled, made, tables), ignore_index=True)
    return table if isinstance(plan, Mapping) and plan else table.drop(columns="plan")


def _each_forecast(
    forecaster: Forecaster, recording: Recording, plan: Plans, level: float, quantiles: Levels | None
) -> list[Made]:
    made, newest, plans = [], recording.times.max(), named_plans(plan) or {"": None}
    for machine, own, history, *_ in latest(forecaster, recording):
        with about(machine):
            try:
                made += _from_last_row(own, history, plans, level, quantiles)
            except NothingToStartFrom as error:
                if len(recording.machines) <= 1:
                    raise
                log.warning("no forecast: %s", error)
                continue
            if history.after(-1, history.plant.horizon)[0] < newest:
                log.warning("its data ends at %s, long before the others', so its forecast is past", history.times[-1])
    if not made:
        raise NothingToStartFrom("no machine has a reading of a target in its last run; nothing to start from")
    return made


def _from_last_row(
    forecaster: Forecaster, history: Recording, plans: Mapping[str, Plan | None], level: float, quantiles: Levels | None
) -> list[Made]:
    if history.plant.known and len(plans) > 1:  # each may give its own future of those
        each = (_from_last_row(forecaster, history, {name: plans[name]}, level, quantiles) for name in plans)
        return [made for (made,) in each]
    history, plant, settings = checked(forecaster, with_known(history, next(iter(plans.values())))), history.plant, None
    if any(plan is not None for plan in plans.values()):
        held = np.full((plant.horizon, len(plant.controls)), np.nan)
        settings = np.stack([held if plan is None else read_plan(plan, history) for plan in plans.values()])
        if forecaster.what_if:
            warn_of_unfamiliar(forecaster.what_if, settings)
    forecasts = forecast(forecaster, history, settings, level, quantiles)
    return [
        Made(name, forecaster, history, None if settings is None else settings[place], forecasts[place])
        for place, name in enumerate(plans)
    ]
