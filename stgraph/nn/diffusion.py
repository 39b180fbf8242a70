"""Diffusion convolution (Li et al., 2018) on dense graphs."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.product import eager_cpu, product

MAX_IN_PLACE = 48  # nodes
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
    return product(_rows(signal, graph), graph).movedim(-2, 0).view(signal.shape)


class Diffusion(nn.Module):
    """A linear map of a signal and of where it has spread after 1 to `hops` steps on each graph."""

    def __init__(self, channels: int, graphs: int, hops: int) -> None:
        super().__init__()
        self.hops = hops
        self.combine = nn.Linear((1 + graphs * hops) * channels, channels)

    def forward(
        self, signal: Float[Tensor, "channel time batch node"], graphs: Sequence[Tensor]
    ) -> Float[Tensor, "channel time batch node"]:
        count, weight = 1 + len(graphs) * self.hops, self.combine.weight
        if eager_cpu(signal) and count * signal.numel() <= MAX_STACKED:
            total = _Stacked.apply(signal, weight, self.hops, *graphs)
        else:
            terms = [signal]
            for _, source, graph in _hops(len(graphs), self.hops):
                terms.append(propagate(terms[source], graphs[graph]))
            total = reduce(Tensor.add_, map(product, weight.chunk(count, dim=1), (term.flatten(1) for term in terms)))
        return total.add_(self.combine.bias[:, None]).view(signal.shape)


def _hops(graphs: int, hops: int) -> Iterator[tuple[int, int, int]]:
    """Each term after the signal itself, the term that it spreads, and the graph."""
    for index in range(graphs * hops):
        yield index + 1, index if index % hops else 0, index // hops


def _rows(signal: Tensor, graph: Tensor) -> Tensor:
    """The view of a signal that `graph` multiplies from the right."""
    return signal.flatten(0, 2) if graph.ndim == 2 else signal.flatten(0, 1).transpose(0, 1)


def _propagate_into(result: Tensor, signal: Tensor, graph: Tensor, keep: bool) -> None:
    """Write `propagate(signal, graph)` to `result`, or add it. On a small graph a copy costs more than the product."""
    if graph.ndim == 2 and len(graph) <= MAX_IN_PLACE:
        _rows(result, graph).addmm_(_rows(signal, graph), graph, beta=keep)
    else:
        (result.add_ if keep else result.copy_)(propagate(signal, graph))


class _Stacked(torch.autograd.Function):
    """Keeps the terms in one buffer and sums their gradients in place in another, which autograd would copy."""

    @staticmethod
    def forward(ctx: Any, signal: Tensor, weight: Tensor, hops: int, *graphs: Tensor) -> Tensor:
        ctx.hops = list(_hops(len(graphs), hops))
        terms = signal.new_empty(1 + len(ctx.hops), *signal.shape)
        terms[0] = signal
        for term, source, graph in ctx.hops:
            _propagate_into(terms[term], terms[source], graphs[graph], keep=False)
        ctx.save_for_backward(terms, weight, *graphs)
        return product(weight, terms.view(weight.shape[1], -1))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        terms, weight, *graphs = ctx.saved_tensors
        by_weight = product(gradient, terms.view(weight.shape[1], -1).T)
        by_term = product(weight.T, gradient).view_as(terms)
        by_graph = [torch.zeros_like(graph) if graph.requires_grad else None for graph in graphs]
        for term, source, index in reversed(ctx.hops):
            graph = graphs[index]
            if (total := by_graph[index]) is not None:
                total += product(_rows(terms[source], graph).mT, _rows(by_term[term], graph))
            _propagate_into(by_term[source], by_term[term], graph.mT, keep=True)
        return by_term[0], by_weight, None, *by_graph
