"""WaveNet's gated causal convolution."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.product import eager_cpu, multiply
from stgraph.nn.tanh import tanh_into


class GatedConvolution(nn.Module):
    """`tanh(a)·sigmoid(b)` with a kernel of two steps; `in_pairs` gives it a stride of two."""

    def __init__(self, channels: int, dilation: int = 1, in_pairs: bool = False) -> None:
        super().__init__()
        self.steps = (
            (slice(0, None, 2), slice(1, None, 2)) if in_pairs else (slice(None, -dilation), slice(dilation, None))
        )
        self.taps = nn.Linear(2 * channels, 2 * channels)

    def forward(
        self, signal: Float[Tensor, "channel time batch node"]
    ) -> tuple[Float[Tensor, "channel shorter batch node"], Float[Tensor, "channel shorter batch node"]]:
        """The result, and the input at the same steps for a residual connection."""
        weight, bias = self.taps.weight, self.taps.bias[:, None]
        if eager_cpu(signal):
            return _InPlace.apply(signal, weight, bias, self.steps)
        earlier, later = (signal[:, steps] for steps in self.steps)
        value, gate = (weight @ torch.cat([earlier, later]).flatten(1) + bias).chunk(2)
        return (value.tanh() * gate.sigmoid()).view(later.shape), later


class _InPlace(torch.autograd.Function):
    """Autograd would pad the gradient of each slice with zeros, and copy the halves together."""

    @staticmethod
    def forward(ctx: Any, signal: Tensor, weight: Tensor, bias: Tensor, steps: tuple[slice, slice]) -> tuple:
        taps = torch.cat([signal[:, each] for each in steps])
        both = multiply(weight, taps.flatten(1)).add_(bias).view(taps.shape)
        value, gate = both.chunk(2)
        ctx.steps, ctx.shape = steps, signal.shape
        ctx.save_for_backward(taps, weight, tanh_into(value, value), gate.sigmoid_())
        return value * gate, taps[len(signal) :]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, by_residual: Tensor) -> tuple[Tensor | None, ...]:
        taps, weight, value, gate = ctx.saved_tensors
        by_both = torch.empty_like(taps)
        by_value, by_gate = by_both.chunk(2)
        torch.ops.aten.tanh_backward.grad_input(torch.mul(gradient, gate, out=by_value), value, grad_input=by_value)
        torch.ops.aten.sigmoid_backward.grad_input(torch.mul(gradient, value, out=by_gate), gate, grad_input=by_gate)
        by_both = by_both.flatten(1)
        by_earlier, by_later = multiply(weight.T, by_both).view(taps.shape).chunk(2)
        by_signal = gradient.new_zeros(ctx.shape)
        torch.add(by_later, by_residual, out=by_signal[:, ctx.steps[1]])
        by_signal[:, ctx.steps[0]].add_(by_earlier)
        return by_signal, multiply(by_both, taps.flatten(1).T), by_both.sum(dim=1, keepdim=True), None
