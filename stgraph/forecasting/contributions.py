"""What each sensor and planned move adds to a forecast's change from the last value: Shapley values.

A sensor's contribution is what its movement within the model's window has yet to do to a target, averaged over random
orders in which the sensors are brought in (Štrumbelj and Kononenko, 2014). Each order adds up exactly, for any model.
It is the model's reasoning, and no proof of a cause.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from stgraph.arrays import Flags, Table
from stgraph.data.windows import Windows, steps_ahead
from stgraph.forecasting.counterfactuals import Counterfactuals
from stgraph.forecasting.distribution import limits
from stgraph.forecasting.forecaster import Forecaster

SENSOR, PLANNED, KNOWN = "sensor", "planned move", "known ahead"
LEVELS, ONLINE, LIMIT = "levels", "learned online", "valid range"
TRIALS = 1000  # forecasts that an explanation may take; it always takes one order and its reverse
MOST_ORDERS = 16
ROUNDING = 1e-5  # in deviations


@torch.no_grad()
def contributions(forecaster: Forecaster, windows: Windows, plan: Table, forecast: Table) -> pd.DataFrame:
    """`sensor,step,kind,source,contribution` in plant units, for the `forecast` (horizon, target) from the last row.

    `plan` is (horizon, control), with NaN where a control is held.
    """
    plant, graph, last = forecaster.plant, forecaster.graph, windows.last[-1]
    past = Counterfactuals(forecaster, windows)
    running = ~forecaster.in_unknown_stop(windows.recording, np.array([past.origin]))
    window, given, controls = past.window, graph.controls + graph.known, len(graph.controls)
    held = window.past[:, -1:, given].expand(-1, graph.horizon, -1)
    planned = held.new_tensor(graph.scaler.standardise(plan, graph.controls))
    future = torch.cat([planned.where(planned.isfinite(), window.controls), window.known], dim=-1)
    moved = np.flatnonzero((future != held)[0].any(dim=0).cpu().numpy())

    def with_sensors(present: Flags) -> Table:
        return running * forecaster.in_plant_units(past.changes(torch.from_numpy(~present).to(windows.device)))

    def with_moves(present: Flags) -> Table:
        chosen = np.zeros((len(present), 1, len(given)), bool)
        chosen[:, 0, moved] = present
        ahead = future.where(torch.from_numpy(chosen).to(windows.device), held)
        batch = window[ahead.new_zeros(len(ahead), dtype=torch.long)]
        batch = replace(batch, controls=ahead[..., :controls], known=ahead[..., controls:])
        return running * forecaster.in_plant_units(forecaster(batch, planned=True))

    levels, sensors = shapley(with_sensors, graph.nodes)
    _, moves = shapley(with_moves, len(moved))
    rest = forecast - last - levels - sensors.sum(axis=0) - moves.sum(axis=0)
    for each in (sensors, moves, rest):
        each *= abs(each) > ROUNDING * graph.scaler.spread[graph.targets]
    clipped = (forecast == limits(plant, "valid")[:, None]).any(axis=0)
    levels = forecast - last - rest - sensors.sum(axis=0) - moves.sum(axis=0)

    amounts = np.concatenate([sensors, moves, [levels, rest * ~clipped, rest * clipped]])
    kinds = np.array([*[SENSOR] * len(sensors), *np.where(moved < controls, PLANNED, KNOWN), LEVELS, ONLINE, LIMIT])
    sources = np.array([*plant.sensors, *(plant.sensors[given[n]] for n in moved), "", "", ""], object)
    steps = steps_ahead(plant)
    target, output, part = np.nonzero(((amounts != 0) | (kinds == LEVELS)[:, None, None]).T & (steps > 0).T[..., None])
    columns = {"sensor": np.array(plant.targets, object)[target], "step": steps[output, target], "kind": kinds[part]}
    return pd.DataFrame(columns | {"source": sources[part], "contribution": amounts[part, output, target]})


def shapley(value: Callable[[Flags], Table], players: int) -> tuple[Table, Table]:
    """The value without any player, and each one's share of the rest. `value` takes flags (trial, player)."""
    pairs, rng = int(np.clip(TRIALS // (2 * players + 2), 1, MOST_ORDERS // 2)), np.random.default_rng(0)
    ranks = np.array([rng.permutation(players) for _ in range(pairs if players > 2 else 1)], np.int64)
    shares: list[Table] = []
    for rank in (*ranks, *(players - 1 - ranks)):
        values = value(rank < np.arange(players + 1)[:, None])
        shares.append(np.diff(values, axis=0)[rank])
    return values[0], np.mean(shares, axis=0)
