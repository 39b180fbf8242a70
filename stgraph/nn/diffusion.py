"""Diffusion convolution (Li et al., 2018) on dense graphs."""

from collections.abc import Sequence
from functools import reduce

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.pointwise import Pointwise
from stgraph.nn.product import along_nodes, product

MAX_STACKED = 3_000_000  # values; a larger stack leaves the cache, and adding its terms one by one is faster


def transitions(prior: Float[Tensor, "node node"]) -> Float[Tensor, "2 node node"]:
    """A step with the flow and a step against it. Rows act on columns, and each column sums to 1."""
    both = torch.stack([prior, prior.T])
    return both / both.sum(dim=1, keepdim=True)


def propagate(
    signal: Float[Tensor, "channel time batch node"],
    graph: Float[Tensor, "node node"] | Float[Tensor, "batch node node"],
) -> Float[Tensor, "channel time batch node"]:
    """Each node's weighted sum of its sources, on one graph or on one for each sample."""
    if graph.ndim == 2:
        return along_nodes(signal, graph)
    by_sample = product(rearrange(signal, "c t b n -> b (c t) n"), graph)
    return rearrange(by_sample, "b (c t) n -> c t b n", c=len(signal))


class Diffusion(nn.Module):
    """A linear map of a signal and of where it has spread after 1 to `hops` steps on each graph."""

    def __init__(self, channels: int, graphs: int, hops: int) -> None:
        super().__init__()
        self.hops = hops
        self.combine = Pointwise((1 + graphs * hops) * channels, channels)

    def forward(
        self, signal: Float[Tensor, "channel time batch node"], graphs: Sequence[Tensor]
    ) -> Float[Tensor, "channel time batch node"]:
        terms = [signal]
        for graph in graphs:
            for hop in range(self.hops):
                terms.append(propagate(terms[-1] if hop else signal, graph))
        if len(terms) * signal.numel() <= MAX_STACKED:
            return self.combine(torch.cat(terms))
        weights = self.combine.weight.chunk(len(terms), dim=1)
        parts = (product(weight, term.flatten(1)) for weight, term in zip(weights, terms, strict=True))
        return reduce(Tensor.add_, parts).add_(self.combine.bias[:, None]).view(signal.shape)
