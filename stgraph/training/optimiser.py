"""AdamW in PyTorch's functional form. The class would import the compiler, which takes a second of every fit."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

USUAL: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}


class AdamW:
    """Only matrices decay."""

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self.weight_decay = weight_decay
        self.parameters: dict[str, Tensor] = dict(model.named_parameters())
        self.state: dict[str, dict[str, Tensor]] = {
            "mean": {name: torch.zeros_like(each) for name, each in self.parameters.items()},
            "square": {name: torch.zeros_like(each) for name, each in self.parameters.items()},
            "steps": {name: torch.zeros((), device=each.device) for name, each in self.parameters.items()},
        }

    def load(self, saved: dict[str, dict[str, Tensor]]) -> None:
        for part, tensors in self.state.items():
            for name, tensor in tensors.items():
                tensor.copy_(saved[part][name])

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        gradients = {name: each.grad for name, each in self.parameters.items() if each.grad is not None}
        for decays in (True, False):
            names = [name for name, gradient in gradients.items() if (gradient.ndim > 1) == decays]
            weights, slopes, means, squares, steps = (
                [tensors[name] for name in names] for tensors in (self.parameters, gradients, *self.state.values())
            )
            decay = decays * self.weight_decay
            adamw(weights, slopes, means, squares, [], steps, lr=learning_rate, weight_decay=decay, **USUAL)
