"""The hyperbolic tangent by way of the sigmoid, which PyTorch computes up to ten times faster on a CPU."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.product import eager_cpu

MINUS_ONE = torch.tensor(-1.0)


def tanh(signal: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    return _Tanh.apply(signal) if eager_cpu(signal) else signal.tanh()


def tanh_into(result: Tensor, signal: Tensor) -> Tensor:
    """Without a gradient. The two may be one tensor."""
    return torch.add(MINUS_ONE, torch.add(signal, signal, out=result).sigmoid_(), alpha=2, out=result)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signal: Tensor) -> Tensor:
        result = tanh_into(torch.empty_like(signal), signal)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)
