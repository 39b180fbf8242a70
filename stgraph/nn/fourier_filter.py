"""A learned complex filter on the lowest Fourier modes (Zhou et al., 2022)."""

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor, nn


class FourierFilter(nn.Module):
    """For each node and mode, a complex matrix mixes the channels. The higher modes are dropped.

    With so few modes the transforms are small real matrices, which are quicker than an FFT and can be exported.
    """

    def __init__(self, nodes: int, channels: int, length: int, modes: int) -> None:
        super().__init__()
        modes = min(modes, length // 2 + 1)
        unit_modes = torch.view_as_complex(torch.eye(2 * modes).view(-1, modes, 2))
        analysis = torch.view_as_real(torch.fft.rfft(torch.eye(length))[:, :modes]).flatten(1)
        self.analysis = nn.Buffer(analysis, persistent=False)
        self.synthesis = nn.Buffer(torch.fft.irfft(unit_modes, length), persistent=False)
        self.weight = nn.Parameter(torch.rand(nodes, modes, channels, channels, 2) / channels**2)  # real, imaginary

    def forward(self, signal: Float[Tensor, "channel batch node time"]) -> Float[Tensor, "channel batch node time"]:
        real, imaginary = self.weight.unbind(-1)
        rotation = torch.stack([self.weight, torch.stack([-imaginary, real], dim=-1)], dim=-2)
        spectrum = (signal @ self.analysis).unflatten(-1, (-1, 2))
        filtered = einsum(spectrum, rotation, "c b n mode p, n mode c out p q -> out b n mode q")
        return filtered.flatten(-2) @ self.synthesis
