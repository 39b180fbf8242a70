"""The output layers of WaveNet-like networks."""

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.indices import indices
from stgraph.nn.pointwise import Pointwise


class SkipReadout(nn.Module):
    """Sums a projection of each layer's last step, and maps the sum to the horizon, for the targets only."""

    def __init__(self, stacked: int, skip: int, end: int, horizon: int, targets: list[int]) -> None:
        super().__init__()
        self.targets = indices(targets)
        self.skip, self.end, self.out = Pointwise(stacked, skip), Pointwise(skip, end), Pointwise(end, horizon)

    def forward(self, last_steps: list[Float[Tensor, "channel batch node"]]) -> Float[Tensor, "batch horizon target"]:
        stacked = torch.cat(last_steps)
        chosen = stacked.gather(2, self.targets.expand(*stacked.shape[:2], -1))
        hidden = self.end(self.skip(chosen.flatten(1)).relu_()).relu_()
        return rearrange(self.out(hidden), "h (b n) -> b h n", n=self.targets.shape[0])
