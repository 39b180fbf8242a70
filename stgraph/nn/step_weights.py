"""Weights that every step of a recurrence uses, with their gradient taken once for all steps."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.product import eager, product


class StepWeights:
    """`drive[:, :, step] + weights @ features`: `first` has no features, and each call gives the next step.

    Autograd would make and add up a gradient the size of the weights at every step, which costs more than the step.
    But the drive's gradient is also that of every step's result, so one product with all the features gives the sum.
    """

    def __init__(
        self, weights: Float[Tensor, "node output feature"], drive: Float[Tensor, "node output time batch"]
    ) -> None:
        self.deferred = weights.requires_grad and eager()
        self.weights = weights.detach() if self.deferred else weights
        self.features = [drive.new_zeros(len(weights), weights.shape[2], drive.shape[3])]
        tied = _Tie.apply(drive, weights, self.features) if self.deferred else drive
        self.drives = iter(tied.unbind(2))
        self.first: Tensor = next(self.drives)

    def __call__(self, features: Float[Tensor, "node feature batch"]) -> Float[Tensor, "node output batch"]:
        if self.deferred:
            self.features.append(features.detach())
        return product(self.weights, features).add_(next(self.drives))


class _Tie(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, weights: Tensor, features: list[Tensor]) -> Tensor:
        ctx.features = features
        return drive.view_as(drive)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, product(gradient.flatten(2), torch.cat(ctx.features, dim=2).mT), None
