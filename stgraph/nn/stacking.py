"""Choosing a blend of forecasts."""

import torch
from jaxtyping import Float
from torch import Tensor

CANDIDATES = 200
STRETCHES = 8
DRAWS = 64


def stack_weights(
    errors: Float[Tensor, "member row step target"], pooling: float = 0.0, tolerance: float = 0.002
) -> Float[Tensor, "member target"]:
    """Weights that sum to one for each target, from the members' errors in time order (NaN where unmeasured).

    The best blend on a few hundred correlated rows is mostly luck. So stretches of the rows are reweighted at random,
    the best blend is found for each draw, and those are averaged. `pooling` is the say of the other targets.
    """
    members, generator = len(errors), torch.Generator().manual_seed(0)
    mixes = -torch.rand(CANDIDATES, members, generator=generator).log()
    mixes = torch.cat([torch.eye(members), mixes**2 / mixes.square().sum(dim=1, keepdim=True)]).to(errors)
    stretches = errors.nan_to_num().chunk(STRETCHES, dim=1)
    loss = torch.stack(
        [torch.stack([(mixes @ one.flatten(1)).abs().sum(dim=1) for one in part.unbind(-1)], -1) for part in stretches]
    )
    loss = loss / loss.sum(dim=0).amin(dim=0).clamp(min=1e-12)
    loss = loss.lerp(loss.mean(dim=-1, keepdim=True), pooling)
    draws = -torch.rand(DRAWS, len(stretches), generator=generator).log().to(errors)
    belief = (-torch.einsum("ds,sct->dct", draws, loss) / tolerance).softmax(dim=1).mean(dim=0)
    return mixes.T @ belief
