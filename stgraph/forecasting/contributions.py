"""What each sensor and planned move adds to a forecast's change from the last value: Shapley values.

A sensor is "absent" if it had stayed as it was at the start of the model's window. Its contribution is what its
movement since then changes in the forecast, averaged over random orders in which the sensors are brought in (Štrumbelj
and Kononenko, 2014). Each order adds up exactly, for any model. It is the model's reasoning, and no proof of a cause.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from stgraph.arrays import Flags, Table
from stgraph.data.windows import Windows, batch_size, steps_ahead
from stgraph.forecasting.distribution import limits
from stgraph.forecasting.forecaster import Forecaster

SENSOR, PLANNED, LEVELS, ONLINE, LIMIT = "sensor", "planned move", "levels", "learned online", "valid range"
TRIALS = 1000  # forecasts that an explanation may take; it always takes one order and its reverse
MOST_ORDERS = 16
ROUNDING = 1e-5  # in deviations


@torch.no_grad()
def contributions(forecaster: Forecaster, windows: Windows, plan: Table, forecast: Table) -> pd.DataFrame:
    """`sensor,step,kind,source,contribution` in plant units, for the `forecast` (horizon, target) from the last row.

    `plan` is (horizon, control), with NaN where a control is held.
    """
    plant, graph, last = forecaster.plant, forecaster.graph, windows.last[-1]
    moved = np.flatnonzero(np.isfinite(plan).any(axis=0))

    def with_moves(present: Flags) -> Table:
        plans = np.full((len(present), *plan.shape), np.nan)
        plans[..., moved] = np.where(present[:, None], plan[:, moved], np.nan)
        return forecaster.predict(windows, plans) - last

    levels, sensors = shapley(_with_sensors(forecaster, windows), graph.nodes)
    _, moves = shapley(with_moves, len(moved))
    rest = forecast - last - levels - sensors.sum(axis=0) - moves.sum(axis=0)
    rest *= abs(rest) > ROUNDING * graph.scaler.spread[graph.targets]
    clipped = (forecast == limits(plant, "valid")[:, None]).any(axis=0)
    levels = forecast - last - rest - sensors.sum(axis=0) - moves.sum(axis=0)

    amounts = np.concatenate([sensors, moves, [levels, rest * ~clipped, rest * clipped]])
    kinds = np.array([SENSOR] * len(sensors) + [PLANNED] * len(moves) + [LEVELS, ONLINE, LIMIT])
    sources = np.array([*plant.sensors, *(plant.controls[each] for each in moved), "", "", ""], object)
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


def _with_sensors(forecaster: Forecaster, windows: Windows) -> Callable[[Flags], Table]:
    """The change with the controls held, if only these sensors had moved."""
    graph, origin = forecaster.graph, len(windows.recording) - 1
    window = windows.batch(torch.tensor([origin], device=windows.device), forecaster.lookback, hold_controls=True)
    steady = window.past[:, : -(-forecaster.lookback // 4)].median(dim=1, keepdim=True).values  # one of its readings
    running = not forecaster.in_unknown_stop(windows.recording, np.array([origin]))[0]

    def change(present: torch.Tensor) -> torch.Tensor:
        batch, present = window[present.new_zeros(len(present), dtype=torch.long)], present[:, None]
        past, controls, known = (
            values.where(present[..., nodes], steady[..., nodes])
            for values, nodes in (
                (batch.past, slice(None)),
                (batch.controls, graph.controls),
                (batch.known, graph.known),
            )
        )
        return forecaster(replace(batch, past=past, controls=controls, known=known), planned=True)

    def value(present: Flags) -> Table:
        parts = torch.from_numpy(present).to(windows.device).split(batch_size(forecaster.lookback, graph.nodes))
        return running * forecaster.in_plant_units(torch.cat([change(part) for part in parts]))

    return value
