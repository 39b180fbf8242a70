"""Dropout that cuts each random number in four, since drawing them is nearly all of its cost on a CPU."""

from typing import Annotated

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn

from stgraph.nn.product import eager_cpu

Rate = Annotated[float, Field(ge=0, lt=1)]


class Dropout(nn.Dropout):
    def forward(self, signal: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
        if not (self.training and self.p and eager_cpu(signal)):
            return super().forward(signal)
        words = torch.empty(signal.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: signal.numel()].view(signal.shape).to(signal.dtype)
        return signal * draws.ge_((self.p - 0.5) * 2**16).mul_(1 / (1 - self.p))
