"""WaveNet's gated causal convolution."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.pointwise import Pointwise
from stgraph.nn.tanh import tanh


class GatedConvolution(nn.Module):
    """`tanh(a)·sigmoid(b)` with a kernel of two steps. The caller's slices set the dilation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.taps = Pointwise(2 * channels, 2 * channels)

    def forward(
        self, earlier: Float[Tensor, "channel time batch node"], later: Float[Tensor, "channel time batch node"]
    ) -> Float[Tensor, "channel time batch node"]:
        signal, gate = self.taps(torch.cat([earlier, later])).chunk(2)
        return tanh(signal) * gate.sigmoid()
