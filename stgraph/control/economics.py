"""The marginal cost of each manipulated variable: its own, and that of all that follows it."""

from dataclasses import dataclass

import numpy as np

from stgraph.arrays import Table
from stgraph.control.gains import GainMatrix
from stgraph.control.prediction import Prediction
from stgraph.errors import some


@dataclass(frozen=True, eq=False)
class MarginalCosts:
    cost: Table  # of one unit more, at steady state; NaN where it is unknown
    radius: Table
    caveats: list[str]


def marginal_costs(costs: dict[str, float], prediction: Prediction, gains: GainMatrix, nudges: Table) -> MarginalCosts:
    """`gains` are those of the MVs on every target. Computed controls are differenced over the `nudges`."""
    plant, present = prediction.history.plant, prediction.present
    of_controls, of_targets = (
        np.array([costs.get(name, 0) for name in each]) for each in (plant.controls, plant.targets)
    )
    trials = present + np.vstack([0 * nudges, np.diag(nudges)])
    base, *nudged = prediction.plans(trials[:, None].repeat(plant.horizon, axis=1))[:, -1]
    factors = gains.local_factors(present, present, prediction.latest)
    cost = np.nan_to_num(nudged - base) @ of_controls / nudges + gains.gain * factors @ of_targets
    unknown = (gains.unknown | gains.integrating) & (of_targets != 0)

    names = np.array(plant.controls)[prediction.controls]
    caveats = [
        f"{name} is not moved to save cost: it has no known steady effect on {some(np.compress(row, plant.targets))}."
        for name, row in zip(names, unknown, strict=True)
        if row.any()
    ]
    if len(free := names[(cost == 0) & ~unknown.any(axis=1)]):
        caveats.append(f"Without a cost, moves of {some(free)} count as free.")
    return MarginalCosts(np.where(unknown.any(axis=1), np.nan, cost), gains.radius * factors @ abs(of_targets), caveats)
