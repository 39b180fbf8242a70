"""Forecasts with their intervals, from every origin or from the last row."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stgraph.data.recording import Recording, Rows, Table
from stgraph.data.windows import Windows, actuals, steps_ahead
from stgraph.errors import StgraphError
from stgraph.forecasting.caveats import widened, widened_where_silent
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import WARM_UP, check_level, radii

LEVEL = 0.9


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Arrays (origin, horizon, target) in plant units. `last` has one step, and `actual` is NaN where unmeasured."""

    recording: Recording
    origins: Rows
    forecast: Table
    actual: Table
    last: Table
    radius: Table

    def __getitem__(self, chosen: slice) -> "Forecasts":
        parts = ("origins", "forecast", "actual", "last", "radius")
        return replace(self, **{name: getattr(self, name)[chosen] for name in parts})

    def to_frame(self) -> pd.DataFrame:
        plant, times = self.recording.plant, self.recording.times
        steps = steps_ahead(plant)
        asked, target = steps >= 0, np.nonzero(steps >= 0)[1]
        origin, step = self.origins.repeat(len(target)), np.tile(steps[asked], len(self.origins))
        forecast, actual, radius = (values[:, asked].ravel() for values in (self.forecast, self.actual, self.radius))
        recorded = np.minimum(origin + step, self.recording.run_end[origin])
        return pd.DataFrame(
            {
                "origin": times[origin],
                "time": times[recorded] + (origin + step - recorded) * pd.Timedelta(plant.step),
                "step": step,
                "sensor": pd.Index(plant.targets)[np.tile(target, len(self.origins))],
                "forecast": forecast,
                "actual": actual,
                "lower": forecast - radius,
                "upper": forecast + radius,
            }
        )


def backtest(
    forecaster: Forecaster, recording: Recording, start: int = 0, controls: str = "recorded", level: float = LEVEL
) -> Forecasts:
    """Forecasts from every origin from row `start` on."""
    origins = recording.origins(start)
    if not len(origins):
        raise StgraphError(
            f"no origin to forecast from: one needs a known target and {recording.plant.horizon} more rows after it, "
            f"and the data ends at {recording.times[-1]}"
        )
    return _replay(forecaster, forecaster.windows(recording), origins, controls, level)


def forecast(
    forecaster: Forecaster, history: Recording, plans: Table | None = None, level: float = LEVEL
) -> list[Forecasts]:
    """One forecast from the last row for each plan (plan, horizon, control); without plans, controls are held."""
    windows, origin = forecaster.windows(history), np.array([len(history) - 1])
    if not history.mask[history.run_start[-1] :, windows.targets].any():
        raise StgraphError(
            f"no target has a reading since {history.times[history.run_start[-1]]}; nothing to start from"
        )
    response = forecaster.response
    steered = response is not None and response.closed_loop
    latest = _replay(forecaster, windows, origin, "held" if plans is None and not steered else "planned", level)
    if plans is None:
        plans = np.full((1, history.plant.horizon, len(windows.controls)), np.nan)
    radius = widened_where_silent(latest.radius, level, windows).repeat(len(plans), axis=0)
    if response and steered:
        radius = widened(radius, level, response, windows, plans)
    predicted = zip(forecaster.predict(history, plans), radius, strict=True)
    return [replace(latest, forecast=values[None], radius=reach[None]) for values, reach in predicted]


def _replay(forecaster: Forecaster, windows: Windows, wanted: Rows, controls: str, level: float) -> Forecasts:
    if controls not in forecaster.quantiles:
        raise StgraphError(f"controls are 'recorded', 'held' or 'planned', not {controls!r}")
    check_level(level)
    recording = windows.recording
    # Errors on rows that the model learned from are too small to say how wide an interval should be.
    unseen = np.ones(len(recording), bool)
    unseen[forecaster.seen(recording)] = False
    earlier = np.flatnonzero((unseen & recording.mask[:, windows.targets].any(axis=1))[: wanted[0]])[-WARM_UP:]
    origins = np.concatenate([earlier, wanted])
    predicted = forecaster.predict_at(windows, origins, controls == "held", controls == "planned")
    actual = actuals(recording, origins)
    radius = radii(forecaster.quantiles[controls], level, recording, origins, predicted, unseen)
    return Forecasts(recording, origins, predicted, actual, windows.last[origins, None], radius)[len(earlier) :]
