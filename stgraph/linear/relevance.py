"""Automatic relevance determination (MacKay, 1992): ridge regression whose penalties the evidence sets.

A regressor's penalty is a product of one factor for each group that it is in. With weights w, noise variance s² and
the share g of each weight that the data determine, a round multiplies a group's factor by s²·Σg / Σ(rows·penalty·w²).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True)
class RelevanceSettings:
    caution: float = 2  # on the noise variance, since the evidence takes the errors for independent
    weakest: float = 1e-6  # penalty; it keeps collinear regressors solvable
    dropped: float = 30  # a regressor with this penalty has next to no weight, so it is left out for speed
    strongest: float = 1e9
    inertia: float = 1e-3  # a group about which the data say nothing keeps its factor


SETTINGS = RelevanceSettings()

PerRegressor = Float[Tensor, " regressor"]


def relevant_weights(
    moments: Float[Tensor, "column column"],
    rows: int,
    penalty: PerRegressor,
    groups: Sequence[Int[Tensor, " regressor"]],
    rounds: int,
) -> tuple[PerRegressor, PerRegressor]:
    """The weights, and the penalties that gave them, from the covariances of standardised regressors and the output.

    The output is the last column. The first round uses `penalty`, which is for the mean squared error.
    """
    for left in reversed(range(rounds)):
        kept = (penalty < SETTINGS.dropped).nonzero()[:, 0]
        lower = torch.linalg.cholesky(moments.index_select(0, kept).index_select(1, kept) + penalty[kept].diag())
        weights, determined = torch.zeros_like(penalty), torch.zeros_like(penalty)
        weights[kept] = torch.cholesky_solve(moments[kept, -1:], lower)[:, 0]
        if not left:
            break
        determined[kept] = 1 - penalty[kept] * torch.cholesky_inverse(lower).diagonal()
        error = (moments[-1, -1] - weights @ (moments[:-1, -1] + penalty * weights)).clamp(min=1e-12)
        energy = weights.square() * (rows - determined.sum()).clamp(min=1) / (SETTINGS.caution * error)
        for group in groups:
            used, earned = (group.bincount(each) + SETTINGS.inertia for each in (determined, energy * penalty))
            penalty = penalty * (used / earned)[group]
        penalty = penalty.clamp(SETTINGS.weakest, SETTINGS.strongest)
    return weights, penalty
