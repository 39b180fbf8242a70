"""Indices that follow a module to its device. A list would be copied there at every use, while the device waits."""

from collections.abc import Sequence

import torch
from jaxtyping import Int
from torch import Tensor, nn


def indices(places: Sequence[int]) -> Int[Tensor, " place"]:
    return nn.Buffer(torch.tensor(places, dtype=torch.long), persistent=False)
