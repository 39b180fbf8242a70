"""Putting features of very different sizes on one scale."""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Centres on the median and divides by a deviation that a few spikes cannot inflate. Constant features give 0."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.centre: Tensor = nn.Buffer(torch.zeros(shape))
        self.gain: Tensor = nn.Buffer(torch.ones(shape))

    def fit(self, features: Tensor) -> None:
        if not features.numel():
            return
        sample = features[:: len(features) // 2000 + 1]
        self.centre = sample.median(dim=0).values
        distance = (sample - self.centre).abs()
        usual = distance.kthvalue(max(1, int(0.98 * len(sample))), dim=0).values
        deviation = distance.minimum(usual.maximum(_rms(distance)))
        self.gain = (1 / _rms(deviation)).where(_rms(deviation) > 1e-5, 0)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) * self.gain


def _rms(values: Tensor) -> Tensor:
    return values.square().mean(dim=0).sqrt()
