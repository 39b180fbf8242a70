"""Forecasts with their intervals, from every origin or from the last row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Rows, Table, any_reading
from stgraph.data.recording import Recording, starting_columns
from stgraph.data.windows import actuals, steps_ahead
from stgraph.errors import StgraphError
from stgraph.forecasting.caveats import checked, widened, widened_where_silent
from stgraph.forecasting.costly import online_forecaster, stride
from stgraph.forecasting.distribution import LEVEL, Distribution, Levels, Questions, of_all_targets
from stgraph.forecasting.error_tracker import ErrorTracker
from stgraph.forecasting.fleet import stretches
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import WARM_UP, within_valid
from stgraph.forecasting.missed_effects import missed_effects
from stgraph.forecasting.soft_estimates import SoftEstimates
from stgraph.online.learner import MEMORY, SCORED
from stgraph.progress import about

PIECE = 1_000_000  # forecasts that are held at a time
SHORTEST = 8  # a shorter horizon counts as this there, since each origin's distribution takes room too
ARRAYS = ("origins", "forecast", "actual", "last", "learned", "lower", "upper", "quantiles", "p_off_spec")


class NothingToStartFrom(StgraphError):
    """Which, of one machine of a fleet, leaves the others' forecasts as they are."""


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Arrays (origin, horizon, target) in plant units. `last` has one step, and `actual` is NaN where unmeasured."""

    recording: Recording
    origins: Rows
    forecast: Table
    actual: Table
    last: Table
    learned: NDArray[np.bool_]  # whether the model learned from the row that is forecast
    lower: Table
    upper: Table
    quantiles: Table  # (origin, level, horizon, target)
    p_off_spec: Table  # only of the targets that have a `spec`
    levels: tuple[float, ...] = ()  # of the quantiles

    def __getitem__(self, chosen: slice) -> "Forecasts":
        return replace(self, **{name: getattr(self, name)[chosen] for name in ARRAYS})

    def bounds(self) -> tuple[Table, Table]:
        return self.lower, self.upper

    @property
    def radius(self) -> Table:
        return (self.upper - self.lower) / 2

    @property
    def covered(self) -> NDArray[np.bool_]:
        return (self.lower <= self.actual) & (self.actual <= self.upper)

    def to_frame(self) -> pd.DataFrame:
        plant, times, count = self.recording.plant, self.recording.times, len(self.origins)
        steps = steps_ahead(plant)
        asked, origins = np.flatnonzero(steps >= 0), self.origins[:, None]
        step, sensor = steps.ravel()[asked], pd.Categorical.from_codes(asked % len(plant.targets), plant.targets)
        rows = origins + np.arange(plant.horizon + 1)
        recorded = np.minimum(rows, self.recording.run_end[origins])
        ahead = self.recording.after(recorded.ravel(), (rows - recorded).ravel())
        columns = {
            "origin": times[self.origins].repeat(len(asked)),
            "time": ahead.array.reshape(rows.shape).take(step, axis=1).ravel(),
            "step": np.tile(step.astype(np.int32), count),
            "sensor": pd.Categorical.from_codes(np.tile(sensor.codes, count), dtype=sensor.dtype),
        }
        for name, values in self._tables().items():
            chosen = values if len(asked) == steps.size else values.reshape(count, steps.size).take(asked, axis=1)
            columns[name] = chosen.ravel()
        return self.recording.named(pd.DataFrame(columns, copy=False), self.origins, len(asked))

    def _tables(self) -> dict[str, np.ndarray]:
        tables = {name: getattr(self, name) for name in ("forecast", "actual", "lower", "upper", "learned")}
        tables |= {f"q{level}": self.quantiles[:, place] for place, level in enumerate(self.levels)}
        if self.p_off_spec.shape[-1]:
            tables["p_off_spec"] = of_all_targets(self.p_off_spec, self.recording.plant)
        return tables


def backtest(
    forecaster: Forecaster,
    recording: Recording,
    start: int = 0,
    controls: str = "recorded",
    level: float = LEVEL,
    stop: int | None = None,
    warn: bool = False,
    quantiles: Levels | None = None,
) -> Forecasts:
    """Forecasts from every origin from rank `start` on, and before `stop`. `warn` names the readings left out."""
    count, done = len(_origins(recording, start, stop)), 0
    for piece in backtest_pieces(forecaster, recording, start, controls, level, stop, warn, quantiles):
        parts = [getattr(piece, name) for name in ARRAYS]
        if not done:
            wholes = [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[done : done + len(part)] = part
        done += len(piece.origins)
    return replace(piece, recording=recording, **dict[str, Any](zip(ARRAYS, wholes, strict=True)))


def backtest_pieces(
    forecaster: Forecaster,
    recording: Recording,
    start: int = 0,
    controls: str = "recorded",
    level: float = LEVEL,
    stop: int | None = None,
    warn: bool = False,
    quantiles: Levels | None = None,
) -> Iterator[Forecasts]:
    """`backtest` in time order, some origins at a time. Where it is cut depends only on the plant and the rows.

    A fleet's machines come one after another, and each piece is of one machine.
    """
    origins, plant = _origins(recording, start, stop), recording.plant
    questions = Questions(plant, level, quantiles)
    size = max(1, PIECE // (max(plant.horizon, SHORTEST) * len(plant.targets)))
    for machine, own, rows, first, end in stretches(forecaster, recording, start, stop):
        skipped = recording.machines[machine].start if machine else 0
        if not len(asked := origins[slice(*origins.searchsorted([skipped + first, skipped + end]))] - skipped):
            continue
        with about(machine):
            rows = rows[: end + plant.horizon] if forecaster.machines else rows
            replay = _Replay(own, checked(own, rows, slice(first, end)) if warn else rows, asked[0], controls)
        for done in range(0, len(asked), size):
            piece = replay.on_to(asked[done : done + size], questions)
            yield replace(piece, recording=recording, origins=piece.origins + skipped) if machine else piece
        if warn:
            with about(machine):
                replay.soft.warn(rows.times[first])


def _origins(recording: Recording, start: int, stop: int | None) -> Rows:
    origins = recording.origins(start)
    if not len(origins := origins if stop is None else origins[recording.rank[origins] < stop]):
        raise StgraphError(
            f"no origin to forecast from in the time asked for: one needs a known target and {recording.plant.horizon} "
            f"more rows after it, and the data runs from {recording.times.min()} to {recording.times.max()}"
        )
    return origins


def forecast(
    forecaster: Forecaster,
    history: Recording,
    plans: Table | None = None,
    level: float = LEVEL,
    quantiles: Levels | None = None,
) -> list[Forecasts]:
    """One forecast from the last row for each plan (plan, horizon, control); without plans, controls are held.

    Of a fleet, it takes one machine's history and forecaster.
    """
    history, questions = forecaster.validated(history), Questions(history.plant, level, quantiles)
    if not any_reading(history.values[history.run_start[-1] :], starting_columns(history.plant)).any():
        raise NothingToStartFrom(
            f"no target has a reading since {history.times[history.run_start[-1]]}; nothing to start from"
        )
    what_if, origin = forecaster.what_if, len(history) - 1
    held = plans is None and not forecaster.steered
    replay = _Replay(forecaster, history, origin, "held" if held else "planned")
    latest, windows = replay.on_to(np.array([origin]), questions), replay.windows
    if plans is None:
        plans = np.full((1, history.plant.horizon, len(windows.controls)), np.nan)
    predicted = within_valid(forecaster.predict(windows, plans) + replay.online.correction, history.plant)
    distribution = widened_where_silent(replay.tracker.at_last_row(predicted), windows)
    if what_if and forecaster.linear_plans:
        distribution = widened(distribution, what_if, windows, plans)
    distribution = distribution.widened(missed_effects(forecaster, windows, plans))
    distribution = replay.soft.into(distribution, history, latest.origins)
    replay.soft.warn()
    tables: dict[str, Any] = {"forecast": distribution.forecast} | distribution.answer(questions)._asdict()
    return [replace(latest, **{name: each[[plan]] for name, each in tables.items()}) for plan in range(len(plans))]


class _Replay:
    """Goes through a recording in time order. Its forecasts and intervals have adapted by row `first`."""

    def __init__(self, forecaster: Forecaster, recording: Recording, first: int, controls: str) -> None:
        if controls not in forecaster.quantiles:
            raise StgraphError(f"controls are 'recorded', 'held' or 'planned', not {controls!r}")
        self.given, recording = recording, forecaster.validated(recording)
        self.forecaster, self.recording, self.controls = forecaster, recording, controls
        self.tracker = ErrorTracker(recording.plant, forecaster.quantiles[controls], stride(forecaster))
        self.soft = SoftEstimates(forecaster)
        # Errors on rows that the model learned from are too small to say how wide an interval should be.
        self.unseen = forecaster.unseen(recording)
        # The last training row was learned from, though all that is forecast from it is unseen.
        self.learned = ~self.unseen | (np.roll(~self.unseen, 1) & (recording.times == forecaster.trained_on[1]))
        # The rows whose forecasts the intervals follow, asked for or not. A stream cannot tell that a run will end.
        self.counted = self.unseen & any_reading(recording.values, forecaster.graph.targets)
        earlier = np.flatnonzero(self.counted[:first])[-WARM_UP:]
        self.counted &= recording.ticks(slice(None)) % self.tracker.stride == 0
        earlier = earlier[self.counted[earlier]]
        self.row = earlier[0] if len(earlier) else first
        self.online = online_forecaster(forecaster, controls)
        self.online_row = min(self.row, max(0, first - SCORED)) if forecaster.online else self.row
        observed = np.arange(max(0, first - MEMORY) if forecaster.online else self.row, self.online_row)
        # No window reaches into an earlier run, but the count that tells a glitch from a new level does.
        self.skipped = recording.run_start[max(0, recording.run_start[observed.min(initial=self.online_row)] - WARM_UP)]
        self.windows = forecaster.windows(recording[self.skipped :])
        self.online.observe(self.windows, observed[self.unseen[observed]] - self.skipped)
        if len(earlier):
            self._forecast(earlier)

    def on_to(self, origins: Rows, questions: Questions) -> Forecasts:
        recording, distribution = self.recording, self.soft.into(self._forecast(origins), self.recording, origins)
        ahead = origins[:, None, None] + steps_ahead(recording.plant)
        learned = self.learned.take(ahead, mode="clip") & (ahead < len(recording))
        known = actuals(recording, origins), self.windows.last[origins - self.skipped, None], learned
        answers = distribution.answer(questions)
        return Forecasts(self.given, origins, distribution.forecast, *known, *answers, questions.quantiles)

    def _forecast(self, origins: Rows) -> Distribution:
        rows, self.row = slice(self.row, origins[-1] + 1), origins[-1] + 1
        passed, self.online_row = np.arange(self.online_row, self.row), self.row
        made = np.union1d(origins, rows.start + np.flatnonzero(self.counted[rows]))
        predicted = self.online.on_to(self.windows, passed - self.skipped, self.unseen[passed], made - self.skipped)
        predicted = within_valid(predicted, self.recording.plant)
        tracked = self.tracker.track(self.recording, rows, made, predicted, self.counted[made])
        return tracked if len(made) == len(origins) else tracked[made.searchsorted(origins)]
