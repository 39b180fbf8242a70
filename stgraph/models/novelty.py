"""Whether a window comes from the machine, and the kind of running, that a model learned from."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn


@dataclass(frozen=True)
class NoveltySettings:
    least_spread: float = 0.15  # in deviations; a short record shows too little of how an offset wanders
    cap: float = 6  # on one offset's distance, so that a few failed sensors make no new machine
    least_limit: float = 2  # Gaussian offsets have a mean distance of 0.8, and an upset about twice that


SETTINGS = NoveltySettings()


class Novelty(nn.Module):
    """Alike sensors rise and fall together, so the offsets between their levels are a machine's fingerprint.

    The result is 0 while the offsets' mean distance from their usual values is no larger than it ever was in
    training, and rises to 1 at half as much again.
    """

    def __init__(self, groups: list[list[int]]) -> None:
        super().__init__()
        pairs = [pair for group in groups for pair in pairwise(group)]
        self.pairs = nn.Buffer(torch.tensor(pairs or [(0, 0)]).T.contiguous())
        self.centre: Tensor = nn.Buffer(torch.zeros(self.pairs.shape[1]))
        self.spread: Tensor = nn.Buffer(torch.ones(self.pairs.shape[1]))
        self.limit: Tensor = nn.Buffer(torch.tensor(SETTINGS.cap * 1.0))

    def fit(self, levels: Float[Tensor, "row node"]) -> None:
        offsets = self._offsets(levels)
        self.centre, self.spread = offsets.mean(dim=0), offsets.std(dim=0).clamp(min=SETTINGS.least_spread)
        self.limit = self._distance(levels).quantile(0.98).clamp(min=SETTINGS.least_limit)

    def forward(self, levels: Float[Tensor, "batch node"]) -> Float[Tensor, " batch"]:
        return (2 * (self._distance(levels) / self.limit - 1)).clamp(0, 1)

    def _offsets(self, levels: Tensor) -> Tensor:
        return levels[:, self.pairs[0]] - levels[:, self.pairs[1]]

    def _distance(self, levels: Tensor) -> Tensor:
        return ((self._offsets(levels) - self.centre) / self.spread).abs().clamp(max=SETTINGS.cap).mean(dim=1)
