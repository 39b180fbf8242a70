"""Gegenbauer polynomials of a graph's Laplacian."""

import torch
from jaxtyping import Float
from torch import Tensor


def normalised_laplacian(graph: Float[Tensor, "batch node node"]) -> Float[Tensor, "batch node node"]:
    """`I − D^(−1/2)·A·D^(−1/2)` of a symmetric graph in which no node is isolated."""
    scale = graph.sum(dim=-1, keepdim=True).rsqrt()
    return torch.eye(graph.shape[-1], dtype=graph.dtype, device=graph.device) - scale * graph * scale.mT


def gegenbauer(
    signal: Float[Tensor, "batch node time"], laplacian: Float[Tensor, "batch node node"], terms: int, alpha: float
) -> Float[Tensor, "term batch node time"]:
    """`Ck(L)·signal` for each k below `terms`. The recurrence runs on the signal, so no two graphs are multiplied."""
    series = [torch.zeros_like(signal), signal]
    for k in range(1, terms):
        series.append(
            torch.baddbmm(
                series[-2], laplacian, series[-1], beta=(2 - k - 2 * alpha) / k, alpha=2 * (k + alpha - 1) / k
            )
        )
    return torch.stack(series[1:])
