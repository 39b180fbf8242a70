"""How far a forecast for a plan can be trusted."""

from statistics import NormalDist

import numpy as np

from stgraph.data.recording import Table
from stgraph.data.windows import Windows
from stgraph.forecasting.response import Response
from stgraph.progress import log


def widened(radius: Table, level: float, response: Response, windows: Windows, plans: Table) -> Table:
    """Half-widths (plan, horizon, target) that also allow for the doubt about each plan's effect."""
    graph = response.graph
    offsets = windows.planned.new_tensor(graph.scaler.standardise(plans, graph.controls)) - windows.planned[-1]
    doubt = response.doubt_of(offsets.nan_to_num())[:, : graph.horizon].cpu().numpy()
    return np.hypot(radius, NormalDist().inv_cdf(0.5 + level / 2) * doubt * graph.scaler.spread[graph.targets])


def widened_where_silent(radius: Table, level: float, windows: Windows) -> Table:
    """A target that has long been silent, or always, may be anywhere in its usual range."""
    history, plant = windows.recording, windows.recording.plant
    recent = history.values[max(history.run_start[-1], len(history) - plant.max_gap - plant.window) :, windows.targets]
    if (silent := np.isnan(recent).all(axis=0)).any():
        log.warning("no recent reading, so forecast only roughly: %s", ", ".join(np.array(plant.targets)[silent]))
    return np.maximum(radius, silent * NormalDist().inv_cdf(0.5 + level / 2) * windows.scaler.spread[windows.targets])


def warn_of_unfamiliar(response: Response, plans: Table) -> None:
    for control, settings in zip(response.graph.plant.controls, np.moveaxis(plans, -1, 0), strict=True):
        low, high = response.familiar(control)
        if (outside := ((settings < low) | (settings > high)) & ~np.isclose(settings, low)).any():
            known = f"has seen it from about {low:.4g} to {high:.4g}" if high > low else "never saw it move"
            log.warning("a plan sets %s to %.6g, and the model %s", control, settings[outside][0], known)
