"""How much each member counts for each target."""

import numpy as np

from stgraph.data.recording import Table
from stgraph.training.metrics import mean

ROUNDS = 12


def blend_weights(forecasts: Table, actual: Table, last: Table) -> Table:
    """Weights (member, target) from validation forecasts (member, origin, horizon, target).

    A target's weights sum to one, so the members' response to a control is never diluted with the last value. Where
    the blend does not beat the last value they are all zero, which leaves just that.
    """
    errors = forecasts - actual
    counts = np.zeros((len(errors), errors.shape[-1]))
    total, targets = np.zeros_like(actual), np.arange(errors.shape[-1])
    for _ in range(ROUNDS):
        best = np.nan_to_num(mean(abs(total + errors), (1, 2))).argmin(axis=0)
        counts[best, targets] += 1
        total += np.moveaxis(errors[best, ..., targets], 0, -1)
    loses = mean(abs(total / ROUNDS), (0, 1)) >= mean(abs(last - actual), (0, 1))
    return np.where(loses, 0, counts / ROUNDS)
