"""Weights that every step of a recurrence uses, with their gradient taken once for all steps."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.product import product


class StepWeights:
    """Call it once for each step, in order: it gives `drive[:, :, step] + weights @ features`.

    Autograd would make and add up a gradient the size of the weights at every step, which costs more than the step.
    But the drive's gradient is also that of every step's result, so one product with all the features gives the sum.
    """

    def __init__(
        self, weights: Float[Tensor, "node output feature"], drive: Float[Tensor, "node output time batch"]
    ) -> None:
        self.weights, self.features = weights.detach(), list[Tensor]()
        tied = _Tie.apply(drive, weights, self.features) if torch.is_grad_enabled() else drive
        self.drives = iter(tied.unbind(2))

    def __call__(self, features: Float[Tensor, "node feature batch"]) -> Float[Tensor, "node output batch"]:
        if torch.is_grad_enabled():
            self.features.append(features.detach())
        return torch.baddbmm(next(self.drives), self.weights, features)


class _Tie(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, weights: Tensor, features: list[Tensor]) -> Tensor:
        ctx.features = features
        return drive.view_as(drive)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, product(gradient.flatten(2), torch.cat(ctx.features, dim=2).mT), None
