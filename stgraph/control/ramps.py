"""Near-integrators: a target that takes many horizons to settle is steered like a level.

Its steady state is far off and poorly known, and a move that is sized for it leaves the target off goal for as long.
Its first slope is well known, so that stands in for the gain (Chien and Fruehauf, 1990).
"""

from dataclasses import replace

import numpy as np

from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED, Response, Z

SHOWN = 0.2  # the share of its gain below which a response is still a straight line


def with_ramps(model: ProcessModel, goals: list[str]) -> ProcessModel:
    """A goal counts as integrating if every control's effect on it is still a ramp after two horizons or windows."""
    steps = 2 * max(model.plant.horizon, model.plant.window)
    ramps: dict[tuple[str, str], Response] = {}
    for goal in goals:
        lags = [
            each
            for each in model.responses
            if each.target == goal and each.status == IDENTIFIED and not each.integrating
        ]
        if all(_is_ramp(each, steps) for each in lags):
            ramps |= {(each.source, goal): _as_ramp(each, steps) for each in lags}
    return replace(model, responses=[ramps.get((each.source, each.target), each) for each in model.responses])


def _is_ramp(response: Response, steps: int) -> bool:
    if response.inverse or response.local_gains or response.untimed:
        return False
    return bool(0 < response.curve(int(response.dead_time) + steps)[-1] / response.gain < SHOWN)


def _as_ramp(response: Response, steps: int) -> Response:
    end = int(response.dead_time) + steps
    curve = response.curve(end)
    slopes = np.diff(curve, prepend=0)
    rate = float(slopes[-steps // 2 :].mean())
    radius = abs(rate * Z * response.standard_error(end)[-1] / curve[-1])
    settling = float((slopes / rate >= 0.95).argmax() + 1)
    return replace(response, gain=rate, low=rate - radius, high=rate + radius, settling=settling, integrating=True)
