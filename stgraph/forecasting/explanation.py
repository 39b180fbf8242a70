"""Why a forecast rises or falls."""

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.forecasting.contributions import contributions
from stgraph.forecasting.episodes import alike_episodes
from stgraph.forecasting.forecaster import Forecaster

RELATED = 4  # sensors that an episode must be alike in, besides the target


def explain(
    forecaster: Forecaster, history: Recording, forecast: Table, plan: Table | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `contributions` to a forecast (horizon, target) from the last row, and the `alike_episodes` in `history`."""
    plant, windows = history.plant, forecaster.windows(history)
    plan = np.full((plant.horizon, len(plant.controls)), np.nan) if plan is None else plan
    parts = contributions(forecaster, windows, plan, forecast)
    return parts, alike_episodes(windows, plan, related_sensors(parts))


def related_sensors(parts: pd.DataFrame) -> dict[str, list[str]]:
    """For each target in these `contributions`, the other sensors that add most."""
    others = parts[(parts.source != "") & (parts.source != parts.sensor)]
    sizes = others.contribution.abs().groupby([others.sensor, others.source]).sum().sort_values(ascending=False)
    related: dict[str, list[str]] = {target: [] for target in parts.sensor.unique()}
    for target, source in sizes.groupby(level=0).head(RELATED).index:
        related[target].append(source)
    return related
