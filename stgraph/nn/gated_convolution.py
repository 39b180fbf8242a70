"""WaveNet's gated causal convolution."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.pointwise import Pointwise
from stgraph.nn.tanh import tanh


class GatedConvolution(nn.Module):
    """`tanh(a)·sigmoid(b)` with a kernel of two steps."""

    def __init__(self, channels: int, dilation: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.earlier, self.later = slice(0, -dilation, stride), slice(dilation, None, stride)
        self.taps = Pointwise(2 * channels, 2 * channels)

    def forward(
        self, signal: Float[Tensor, "channel time batch node"]
    ) -> tuple[Float[Tensor, "channel shorter batch node"], Float[Tensor, "channel shorter batch node"]]:
        """The result, and the input at the same steps for a residual connection."""
        later = signal[:, self.later]
        value, gate = self.taps(torch.cat([signal[:, self.earlier], later])).chunk(2)
        return tanh(value) * gate.sigmoid(), later
