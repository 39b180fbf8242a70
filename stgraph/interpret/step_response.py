"""What the model expects each target to do when one control is stepped."""

import numpy as np
import pandas as pd

from stgraph.data.derived import with_derived_controls
from stgraph.data.recording import Recording
from stgraph.data.windows import steps_ahead
from stgraph.forecasting.forecaster import Forecaster

ORIGINS = 12
COLUMNS = ["control", "size", "target", "step", "seconds", "response", "low", "high"]


def step_responses(forecaster: Forecaster, recording: Recording) -> pd.DataFrame:
    """The change, in plant units, that a lasting step of `size` makes: its mean and range over origins.

    The step is one training deviation towards the control's mean, so that it stays among values the model has seen.
    Responses are given for a step upwards.
    """
    graph, plant = forecaster.graph, forecaster.plant
    sizes, centres = graph.scaler.spread[graph.controls], graph.scaler.centre[graph.controls]
    stepped = [n for n, name in enumerate(plant.controls) if sizes[n] and name not in plant.derived]
    origins, settings = recording.origins(), recording.values[:, [graph.controls[n] for n in stepped]]
    origins = origins[np.isfinite(settings)[origins].all(axis=1)]
    if not stepped or not len(origins):
        return pd.DataFrame(columns=COLUMNS)

    responses = []
    for origin in origins[np.linspace(len(origins) // 10, len(origins) - 1, ORIGINS).astype(int)]:
        history = recording[max(0, origin - 2 * forecaster.lookback) : origin + 1]
        now = history.values[-1, graph.controls]
        direction = np.where(now > centres, -1, 1)
        plans = np.full((1 + len(stepped), plant.horizon, len(sizes)), np.nan)
        plans[1 + np.arange(len(stepped)), :, stepped] = (now + direction * sizes)[stepped, None]
        forecasts = forecaster.predict(history, with_derived_controls(plans, history))
        responses.append((forecasts[1:] - forecasts[0]) * direction[stepped, None, None])

    ahead = steps_ahead(plant).T
    control, target, output = np.nonzero(np.broadcast_to(ahead > 0, (len(stepped), *ahead.shape)))
    chosen, steps = np.array(stepped)[control], ahead[target, output]
    columns = [np.array(plant.controls)[chosen], sizes[chosen], np.array(plant.targets)[target], steps]
    columns.append(steps * plant.step.total_seconds())
    columns += [summary(responses, axis=0)[control, output, target] for summary in (np.mean, np.min, np.max)]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
