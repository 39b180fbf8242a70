"""The hyperbolic tangent by way of the sigmoid, which PyTorch computes up to ten times faster on a CPU."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.product import eager_cpu


def tanh(signal: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    return _Tanh.apply(signal) if eager_cpu(signal) else signal.tanh()


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signal: Tensor) -> Tensor:
        result = signal.mul(2).sigmoid_().mul_(2).sub_(1)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)
