"""First-order lags, as matrices that act on the steps of a horizon."""

import torch
from jaxtyping import Float
from torch import Tensor

POLES = (0.0, 0.5, 0.85)  # the share of the state that outlasts a step


def first_order_lags(horizon: int) -> Float[Tensor, "pole arrival step"]:
    since = torch.arange(horizon) - torch.arange(horizon)[:, None]
    kept = torch.tensor(POLES)[:, None, None]
    return (1 - kept) * kept ** since.clamp(min=0) * (since >= 0)
