"""Forecasts from the last row, of a plant or of each machine of a fleet."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stgraph.data.plans import Plan, read_plan, with_known
from stgraph.data.recording import Recording
from stgraph.forecasting.caveats import checked, warn_of_unfamiliar
from stgraph.forecasting.distribution import Levels
from stgraph.forecasting.fleet import latest
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import NothingToStartFrom, forecast
from stgraph.plant.plant import MACHINE
from stgraph.progress import about, log


def forecast_table(
    forecaster: Forecaster,
    recording: Recording,
    plans: Mapping[str, Plan | None],
    level: float,
    quantiles: Levels | None = None,
) -> pd.DataFrame:
    """With the column `plan`, after a fleet's `machine`. A plan that is None holds the controls."""
    tables, newest = [], recording.times.max()
    for machine, own, history, *_ in latest(forecaster, recording):
        with about(machine):
            try:
                tables += _from_last_row(own, history, plans, level, quantiles)
            except NothingToStartFrom as error:
                if len(recording.machines) <= 1:
                    raise
                log.warning("no forecast: %s", error)
                continue
            if history.after(-1, history.plant.horizon)[0] < newest:
                log.warning("its data ends at %s, long before the others', so its forecast is past", history.times[-1])
    if not tables:
        raise NothingToStartFrom("no machine has a reading of a target in its last run; nothing to start from")
    return pd.concat(tables, ignore_index=True)


def _from_last_row(
    forecaster: Forecaster, history: Recording, plans: Mapping[str, Plan | None], level: float, quantiles: Levels | None
) -> list[pd.DataFrame]:
    if history.plant.known and len(plans) > 1:  # each may give its own future of those
        each = (_from_last_row(forecaster, history, {name: plans[name]}, level, quantiles) for name in plans)
        return [table for (table,) in each]
    history, plant, settings = checked(forecaster, with_known(history, next(iter(plans.values())))), history.plant, None
    if any(plan is not None for plan in plans.values()):
        held = np.full((plant.horizon, len(plant.controls)), np.nan)
        settings = np.stack([held if plan is None else read_plan(plan, history) for plan in plans.values()])
        if forecaster.what_if:
            warn_of_unfamiliar(forecaster.what_if, settings)
    forecasts = forecast(forecaster, history, settings, level, quantiles)
    tables = [each.to_frame().drop(columns="learned") for each in forecasts]
    for name, table in zip(plans, tables, strict=True):
        table.insert(int(MACHINE in table), "plan", name)
    return tables
