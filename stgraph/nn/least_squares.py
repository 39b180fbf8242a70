"""Ridge regression for many outputs that share their features but not their missing labels."""

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.product import product

MAX_STEPS, TOLERANCE = 40, 1e-10


class LeastSquares:
    """Works in the features' principal axes, where an output with every label is solved in one step."""

    def __init__(self, features: Float[Tensor, "row feature"]) -> None:
        self.centre = features.mean(dim=0)
        centred = features - self.centre
        tall = len(centred) >= centred.shape[1]
        gram = centred.T @ centred if tall else product(centred, centred.T)
        energy, vectors = (part.to(gram) for part in torch.linalg.eigh(gram.double()))  # single may not converge
        kept = energy > 1e-7 * energy[-1].clamp(min=1e-6)
        energy, vectors = energy[kept], vectors[:, kept]
        self.axes = vectors if tall else centred.T @ vectors / energy.sqrt()
        self.design = torch.cat([product(centred, self.axes), centred.new_ones(len(centred), 1)], dim=1)
        self.variance = torch.cat([energy / len(centred), energy.new_ones(1)])[:, None]
        self.penalised = torch.cat([torch.ones_like(energy), energy.new_zeros(1)])[:, None]

    def solve(
        self, labels: Float[Tensor, "row output"], penalty: Float[Tensor, "#output"]
    ) -> tuple[Float[Tensor, "feature output"], Float[Tensor, " output"]]:
        """Weights and bias that minimise the mean squared error over finite labels plus `penalty`·‖weights‖²."""
        present = labels.isfinite()
        share = present / present.sum(dim=0).clamp(min=1)
        ridge = self.penalised * penalty
        mean = (share * labels.nan_to_num()).sum(dim=0)
        residual = self.design.T @ (share * (labels - mean).nan_to_num())
        solution, direction, previous = torch.zeros_like(residual), torch.zeros_like(residual), residual.new_ones(1)
        enough = TOLERANCE * (residual.square() / (self.variance + ridge)).sum(dim=0) + 1e-29
        for _ in range(MAX_STEPS):  # conjugate gradients
            scaled = residual / (self.variance + ridge)
            size = (residual * scaled).sum(dim=0) + 1e-30
            if (size <= enough).all():
                break
            direction, previous = scaled + size / previous * direction, size
            curved = (
                product((share * product(self.design, direction)).T.contiguous(), self.design).T + ridge * direction
            )
            length = size / ((direction * curved).sum(dim=0) + 1e-30)
            solution, residual = solution + length * direction, residual - length * curved
        weights = self.axes @ solution[:-1]
        return weights, mean + solution[-1] - self.centre @ weights
