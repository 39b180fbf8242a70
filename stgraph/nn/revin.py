"""Reversible instance normalisation (Kim et al., 2022)."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.indices import indices

# In training deviations. A setpoint is flat over most windows, and dividing by its own deviation would blow up noise.
MIN_DEVIATION = 0.05


@dataclass(frozen=True)
class WindowScale:
    centre: Float[Tensor, "batch 1 node"]
    deviation: Float[Tensor, "batch 1 node"]


class RevIN(nn.Module):
    """Takes each window's level and deviation out of every node, and puts them back into the targets' forecast."""

    def __init__(self, nodes: int, targets: list[int], centre_on_last: bool = False) -> None:
        super().__init__()
        self.targets, self.centre_on_last = indices(targets), centre_on_last
        self.gain, self.shift = nn.Parameter(torch.ones(nodes)), nn.Parameter(torch.zeros(nodes))

    def forward(self, past: Float[Tensor, "batch time node"]) -> tuple[Float[Tensor, "batch time node"], WindowScale]:
        mean = past.mean(dim=1, keepdim=True)
        deviation = ((past - mean).square().mean(dim=1, keepdim=True) + MIN_DEVIATION**2).sqrt()
        centre = past[:, -1:] if self.centre_on_last else mean
        return torch.addcmul(self.shift, (past - centre) / deviation, self.gain), WindowScale(centre, deviation)

    def restore(
        self, forecast: Float[Tensor, "batch horizon target"], scale: WindowScale
    ) -> Float[Tensor, "batch horizon target"]:
        plain = (forecast - self.shift[self.targets]) / self.gain[self.targets]
        return torch.addcmul(scale.centre[..., self.targets], plain, scale.deviation[..., self.targets])
