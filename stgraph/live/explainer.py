"""Why a target's forecast rises or falls. It can take seconds, so it is worked out on request, in a thread."""

import asyncio
from typing import Any

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.data.windows import Windows
from stgraph.forecasting.contributions import contributions
from stgraph.forecasting.episodes import alike_episodes
from stgraph.forecasting.explanation import related_sensors
from stgraph.forecasting.forecaster import Forecaster
from stgraph.live.pipeline import RowResult
from stgraph.live.service import Service
from stgraph.report.explanation_text import UNLIKE, largest_parts

MOST_ROWS, MOST_CELLS = 20_000, 2_000_000  # of the record that are searched for alike episodes


class Explainer:
    """One explanation at a time, and none twice, however many pages ask."""

    def __init__(self, service: Service) -> None:
        self.service, self.lock = service, asyncio.Lock()
        self.row: RowResult | None = None
        self.parts: pd.DataFrame | None = None  # the contributions to all of that row's forecasts
        self.given: dict[str, dict[str, Any] | None] = {}

    async def explain(self, target: str) -> dict[str, Any] | None:
        """For the row on show, at the step where the forecast is furthest from the last value."""
        async with self.lock:
            row, history = self.service.latest, self.service.history
            if not row or row.forecast is None or history is None or not self.service.plant.horizons.get(target):
                return None
            if row is not self.row:
                self.row, self.parts, self.given = row, None, {}
            if target not in self.given:
                made_from = self.service.pipeline.forecaster, history, row.forecast, row.reading.time
                self.given[target] = await asyncio.to_thread(self._explain, target, *made_from)
            return self.given[target]

    def _explain(
        self, target: str, forecaster: Forecaster, history: Recording, forecast: Table, at: int
    ) -> dict[str, Any] | None:
        plant = forecaster.plant
        held = np.full((plant.horizon, len(plant.controls)), np.nan)
        if self.parts is None:
            self.parts = contributions(forecaster, forecaster.windows(history), held, forecast)
        parts = self.parts[self.parts.sensor == target]
        changes = parts.groupby("step").contribution.sum().dropna()
        if changes.empty:
            return None
        step, related = int(changes.abs().idxmax()), related_sensors(parts)
        rows = min(MOST_ROWS, MOST_CELLS // len(plant.sensors))
        past = self.service.record.trends.recording([target, *related[target]], rows, at, self.service.source.zone)
        episodes = alike_episodes(Windows(past, forecaster.graph.scaler), held, related)
        return {
            "time": history.times[-1].isoformat(),
            "step": step,
            "change": float(changes[step]),
            "contributions": [
                {"sensor": source or None, "text": words, "amount": amount}
                for source, words, amount in largest_parts(parts[parts.step == step])
            ],
            "searched_from": past.times[0].isoformat(),
            "episodes": [
                {"time": time.isoformat(), "start": start, "change": change, "close": bool(unlikeness <= UNLIKE)}
                for time, unlikeness, start, change in episodes.loc[
                    episodes.step == step, ["origin", "unlikeness", "start", "change"]
                ].itertuples(index=False)
            ],
        }
