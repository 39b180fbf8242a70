"""How far a forecast can be trusted."""

import numpy as np

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.data.validation import Validated
from stgraph.data.windows import Windows
from stgraph.errors import some
from stgraph.forecasting.distribution import Distribution
from stgraph.forecasting.forecaster import Forecaster
from stgraph.formatting import number
from stgraph.identification.step_response_model import StepResponseModel
from stgraph.progress import log

MOST_NAMED = 8
WORSE = 1.005  # times the last value's error


def checked(forecaster: Forecaster, history: Recording, rows: slice | None = None) -> Validated:
    """The validated history, with warnings for a forecast from its last row, or for those from `rows`."""
    validated, ranges = forecaster.validated(history), forecaster.normal_operation.ranges
    warn_if_no_better(forecaster)
    read = validated[slice(-forecaster.lookback, None) if rows is None else rows]
    named = read.doubted(len(read))
    for sensor in named[:MOST_NAMED]:
        first = min(len(validated) - len(read), validated.failed_at(history.plant.position[sensor]))
        log.warning("left out: %s", (validated[first:] if rows is None else read).account(sensor, ranges))
    if more := named[MOST_NAMED:]:
        log.warning("also left out: readings of %s", ", ".join(more))
    if rows is not None:
        return validated
    plant = history.plant
    used = (name for name in validated.lost() if forecaster.graph.scaler.spread[plant.position[name]])
    if not history.stopped[-1] and (silent := [name for name in used if name not in (*named, *plant.targets)]):
        log.warning("no recent reading, so the forecast goes on without: %s", some(silent, MOST_NAMED))
    if forecaster.in_unknown_stop(validated, np.array([len(validated) - 1]))[0]:
        log.warning("the plant seems to be stopped or just restarted, so the forecast only repeats the last readings")
    elif ranges.in_stop(validated.values[-1:], forecaster.graph.targets)[0]:
        log.warning("the plant seems to be stopped at %s, so the forecast may be far off", history.times[-1])
    return validated


def warn_if_no_better(forecaster: Forecaster) -> None:
    if unlike := [name for name, each in forecaster.machines.items() if each.relative_mae >= WORSE]:
        log.warning("on the validation rows, repeating the last value did better for these machines: %s", some(unlike))
    if (score := forecaster.relative_mae or 0) >= WORSE:
        log.warning(
            "this model is worse than repeating the last value: on its validation rows it had %.2f times that error. "
            "Do not act on it; look at the data with `stgraph check`, and compare models with `stgraph benchmark`",
            score,
        )


def widened(forecasts: Distribution, what_if: StepResponseModel, windows: Windows, plans: Table) -> Distribution:
    """Allowing also for the standard error of each plan's effect."""
    graph = what_if.graph
    offsets = what_if.offsets(plans, windows.planned[-1])
    error = what_if.standard_error(offsets, windows.values[None, -1:])[:, : graph.horizon]
    return forecasts.with_error(error.cpu().numpy() * graph.scaler.spread[graph.targets])


def widened_where_silent(forecasts: Distribution, windows: Windows) -> Distribution:
    """A target that has long been silent, or always, may be anywhere in its usual range."""
    history, plant = windows.recording, windows.recording.plant
    recent = history.values[max(history.run_start[-1], len(history) - plant.max_gap - plant.window) :, windows.targets]
    if (silent := np.isnan(recent).all(axis=0)).any():
        log.warning("no recent reading, so forecast only roughly: %s", ", ".join(np.array(plant.targets)[silent]))
        return forecasts.at_least(silent * windows.scaler.spread[windows.targets])
    return forecasts


def warn_of_unfamiliar(what_if: StepResponseModel, plans: Table) -> None:
    for control, settings in zip(what_if.graph.plant.controls, np.moveaxis(plans, -1, 0), strict=True):
        low, high = what_if.training_range(control)
        if (outside := ((settings < low) | (settings > high)) & ~np.isclose(settings, low)).any():
            known = (
                f"has seen it from about {number(low, 4)} to {number(high, 4)}" if high > low else "never saw it move"
            )
            log.warning("a plan sets %s to %s, and the model %s", control, number(settings[outside][0], 6), known)
