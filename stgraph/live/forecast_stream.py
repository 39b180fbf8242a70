"""Forecasts and intervals a row at a time: those that `forecast` gives for a file ending at that row."""

import numpy as np

from stgraph.arrays import Flags, Table
from stgraph.data.recording import Recording, starting_columns
from stgraph.data.windows import Windows
from stgraph.forecasting.caveats import widened_where_silent
from stgraph.forecasting.costly import online_forecaster, stride
from stgraph.forecasting.distribution import Answers, Distribution, Questions
from stgraph.forecasting.error_tracker import ErrorTracker
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import within_valid
from stgraph.forecasting.soft_estimates import SoftEstimates


class ForecastStream:
    def __init__(self, forecaster: Forecaster, level: float) -> None:
        self.forecaster, self.graph, response = forecaster, forecaster.graph, forecaster.what_if
        self.responses = response.steps.cpu().numpy() if response and forecaster.steered else None
        calibration = forecaster.quantiles["held" if self.responses is None else "planned"]
        self.tracker = ErrorTracker(forecaster.plant, calibration, stride(forecaster))
        self.questions = Questions(forecaster.plant, level)
        self.soft, self.starting = SoftEstimates(forecaster), starting_columns(forecaster.plant)
        self.controls = np.zeros(len(self.graph.controls))  # where they stand, in standard units
        self.target_known = False  # in this run
        self.online = online_forecaster(forecaster, "planned")
        self.other_rows = False  # than the training rows, at the same times; only the first of them tell

    def step(self, windows: Windows) -> tuple[Table, Answers] | None:
        """The forecast from the last row with the controls held, and its interval and chance of lying off spec."""
        recent = windows.recording
        self._advance(recent)
        self.soft.take(validated := self.forecaster.validated(recent))
        self.soft.warn(recent.times[-1])
        row = np.array([len(recent) - 1])
        forecast = within_valid(self.online.on_to(windows, row, self._unseen(recent)[row], row)[0], self.graph.plant)
        if not self.target_known:
            self._track(recent, None)
            return None
        distribution = widened_where_silent(self._track(recent, forecast), windows)
        distribution = self.soft.into(distribution, validated, row)
        return distribution.forecast[0], Answers(*(each[0] for each in distribution.answer(self.questions)))

    def learn(self, recent: Recording, count: int) -> None:
        """Learn online from the last `count` rows, from which no forecast is wanted now."""
        self.soft.take(self.forecaster.validated(recent))
        if self.forecaster.online:
            rows = np.arange(len(recent) - count, len(recent))
            self.online.on_to(self.forecaster.windows(recent), rows, self._unseen(recent)[rows], rows[:0])

    def recall(self, recent: Recording, forecast: Table | None) -> None:
        """Let the intervals take in such a row, with the forecast that was once made from it."""
        self._advance(recent)
        self._track(recent, forecast)

    def _advance(self, recent: Recording) -> None:
        values = recent.values[-1]
        if recent.run[-1] != self.tracker.run:
            self.target_known, self.controls = False, np.zeros_like(self.controls)
        self.target_known |= bool(np.isfinite(values[self.starting]).any())
        if self.responses is not None:
            self._allow_for_moves(self.responses, self.graph.scaler.standardise(values)[self.graph.controls])

    def _allow_for_moves(self, responses: np.ndarray, controls: np.ndarray) -> None:
        """Where an operator reacts, a held forecast is judged with what the moves since then have done to it."""
        moves = np.nan_to_num(controls - self.controls)
        self.controls = self.controls + moves
        effect = np.einsum("c,rct->rt", moves, responses) * self.graph.scaler.spread[self.graph.targets]
        self.tracker.amend(effect)

    def _track(self, recent: Recording, forecast: Table | None) -> Distribution:
        counted = forecast is not None and self._counts(recent)
        forecast = np.full(self.tracker.steps.shape, np.nan) if forecast is None else forecast
        rows = slice(len(recent) - 1, len(recent))
        return self.tracker.track(recent, rows, np.array([rows.start]), forecast[None], np.array([counted]))

    def _counts(self, recent: Recording) -> bool:
        """Errors on rows that the model learned from are too small to say how wide an interval should be."""
        return bool(self._unseen(recent)[-1] and np.isfinite(recent.values[-1, self.graph.targets]).any())

    def _unseen(self, recent: Recording) -> Flags:
        unseen = self.forecaster.unseen(recent)
        if recent.times[0] == self.forecaster.trained_on[0]:
            self.other_rows = bool(unseen.all())
        return unseen | self.other_rows
