"""Which sensors are worth showing to a model that is fitted target by target."""

import torch
from jaxtyping import Float, Int
from torch import Tensor


def telling_sensors(
    features: Float[Tensor, "row node feature"],
    unexplained: Float[Tensor, "row horizon"],
    wanted: list[int],
    count: int,
) -> Int[Tensor, " chosen"]:
    """`wanted` first, then the sensors with the standardised feature that best correlates with what is unexplained."""
    errors = unexplained.nan_to_num()
    bound = 2 * errors.abs().mean()
    errors = errors.clamp(-bound, bound)
    products = features.flatten(1).T @ (errors - errors.mean(dim=0))
    score = products.square().sum(dim=1).view(features.shape[1:]).amax(dim=1)
    score[wanted] = torch.inf
    return score.argsort(descending=True, stable=True)[:count]
