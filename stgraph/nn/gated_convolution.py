"""WaveNet's gated causal convolution."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.pointwise import Pointwise
from stgraph.nn.tanh import tanh


class GatedConvolution(nn.Module):
    """`tanh(a)·sigmoid(b)` with a kernel of two steps; `in_pairs` gives it a stride of two."""

    def __init__(self, channels: int, dilation: int = 1, in_pairs: bool = False) -> None:
        super().__init__()
        self.dilation, self.in_pairs = dilation, in_pairs
        self.taps = Pointwise(2 * channels, 2 * channels)

    def forward(
        self, signal: Float[Tensor, "channel time batch node"]
    ) -> tuple[Float[Tensor, "channel shorter batch node"], Float[Tensor, "channel shorter batch node"]]:
        """The result, and the input at the same steps for a residual connection."""
        if self.in_pairs:  # one gradient to put together, where two slices would each pad theirs with zeros
            earlier, later = signal.unflatten(1, (-1, 2)).unbind(2)
        else:
            earlier, later = signal[:, : -self.dilation], signal[:, self.dilation :]
        value, gate = self.taps(torch.cat([earlier, later])).chunk(2)
        return tanh(value) * gate.sigmoid(), later
