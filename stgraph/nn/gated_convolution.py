"""WaveNet's gated causal convolution."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.kernels.product import product
from stgraph.nn.pointwise import Pointwise

Shorter = Float[Tensor, "channel shorter batch node"]


class GatedConvolution(nn.Module):
    """`tanh(a)·sigmoid(b)` with a kernel of two steps."""

    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.dilation, self.taps = dilation, Pointwise(2 * channels, 2 * channels)
        self.slope = nn.Buffer(torch.tensor([[2.0]] * channels + [[1.0]] * channels), persistent=False)

    def forward(
        self, signal: Float[Tensor, "feature time batch node"], embed: Pointwise | None = None
    ) -> tuple[Shorter, Shorter]:
        """The result, and the input at the same steps for a residual connection.

        The input is `embed(signal)`, if that is given. Its few features are then convolved in place of the channels.
        """
        weight, bias = self.taps.weight, self.taps.bias
        if embed:
            by_tap = weight.unflatten(1, (2, -1))
            weight, bias = (by_tap @ embed.weight).flatten(1), bias + by_tap.sum(dim=1) @ embed.bias
        earlier, later = signal[:, : -self.dilation], signal[:, self.dilation :]
        # tanh(a) is 2·sigmoid(2a) - 1, so one pass serves both halves.
        both = product(self.slope * weight, torch.cat([earlier, later]).flatten(1))
        value, gate = both.add_(self.slope * bias[:, None]).sigmoid_().chunk(2)
        gated = ((2 * value).sub_(1) * gate).unflatten(1, later.shape[1:])
        return gated, embed(later) if embed else later
