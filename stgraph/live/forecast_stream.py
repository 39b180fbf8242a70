"""Forecasts and intervals a row at a time: those that `forecast` gives for a file ending at that row."""

import numpy as np

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.data.windows import Windows
from stgraph.forecasting.caveats import widened_where_silent
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import IntervalTracker, within_valid


class ForecastStream:
    def __init__(self, forecaster: Forecaster, level: float) -> None:
        self.forecaster, self.graph, response = forecaster, forecaster.graph, forecaster.what_if
        self.responses = response.steps.cpu().numpy() if response and forecaster.steered else None
        quantiles = forecaster.quantiles["held" if self.responses is None else "planned"]
        self.tracker = IntervalTracker(forecaster.plant, quantiles, level)
        self.controls = np.zeros(len(self.graph.controls))  # where they stand, in standard units
        self.target_known = False  # in this run
        self.other_rows = False  # than the training rows, at the same times; only the first of them tell

    def step(self, windows: Windows) -> tuple[Table, Table] | None:
        """The forecast from the last row with the controls held, and its radius."""
        recent = windows.recording
        self._advance(recent)
        if not self.target_known:
            return None
        held = np.full((1, self.graph.horizon, len(self.graph.controls)), np.nan)
        forecast = within_valid(self.forecaster.predict(windows, held)[0], self.graph.plant)
        self._issue(recent, forecast)
        return forecast, widened_where_silent(self.tracker.radius[None], self.tracker.level, windows)[0]

    def recall(self, recent: Recording, forecast: Table | None) -> None:
        """Take in a row from which no forecast is wanted now."""
        self._advance(recent)
        if forecast is not None:
            self._issue(recent, forecast)

    def _advance(self, recent: Recording) -> None:
        values, targets = recent.values[-1], self.graph.targets
        if recent.run[-1] != self.tracker.run:
            self.target_known, self.controls = False, np.zeros_like(self.controls)
        self.target_known |= bool(np.isfinite(values[targets]).any())
        if self.responses is not None:
            self._allow_for_moves(self.responses, self.graph.scaler.standardise(values)[self.graph.controls])
        self.tracker.advance(values[targets], recent.age[-1, targets].astype(np.int64), recent.run[-1])

    def _allow_for_moves(self, responses: np.ndarray, controls: np.ndarray) -> None:
        """Where an operator reacts, a held forecast is judged with what the moves since then have done to it."""
        moves = np.nan_to_num(controls - self.controls)
        self.controls = self.controls + moves
        effect = np.einsum("c,rct->rt", moves, responses) * self.graph.scaler.spread[self.graph.targets]
        self.tracker.amend(effect)

    def _issue(self, recent: Recording, forecast: Table) -> None:
        # Errors on rows that the model learned from are too small to say how wide an interval should be.
        seen = range(len(recent))[self.forecaster.seen(recent)]
        if recent.times[0] == self.forecaster.trained_on[0]:
            self.other_rows = not seen
        learned = len(recent) - 1 in seen and not self.other_rows
        if not learned and np.isfinite(recent.values[-1, self.graph.targets]).any():
            self.tracker.issue(forecast)
