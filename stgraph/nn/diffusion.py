"""Diffusion convolution (Li et al., 2018) on the prior, both ways, and on a learned graph."""

from collections.abc import Iterator
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.product import eager_cpu, multiply, product
from stgraph.nn.transitions import Bands, Transitions

MAX_STACKED = 8_000_000  # values; the allocator would fetch a larger stack from the system each time


def propagate(
    signal: Float[Tensor, "channel time batch node"],
    graph: Float[Tensor, "node node"] | Float[Tensor, "batch node node"],
) -> Float[Tensor, "channel time batch node"]:
    """Each node's weighted sum of its sources, on one graph or on one for each sample."""
    return product(_rows(signal, graph), graph).movedim(-2, 0).view(signal.shape)


class Diffusion(nn.Module):
    """A linear map of a signal and of where it has spread after 1 to `hops` steps on each of the three graphs."""

    def __init__(self, channels: int, hops: int) -> None:
        super().__init__()
        self.hops = hops
        self.combine = nn.Linear((1 + 3 * hops) * channels, channels)

    def forward(
        self,
        signal: Float[Tensor, "channel time batch node"],
        prior: Transitions,
        learned: Float[Tensor, "node node"] | Float[Tensor, "batch node node"],
    ) -> Float[Tensor, "channel time batch node"]:
        weight, bias = self.combine.weight, self.combine.bias[:, None, None, None]
        if not eager_cpu(signal):
            terms = [signal]
            for _, source, graph, _ in _hops(prior, learned, self.hops):
                terms.append(propagate(terms[source], graph))
            return (weight @ torch.cat(terms).flatten(1)).view(signal.shape) + bias
        by_term = weight.unflatten(1, (-1, len(signal))).transpose(0, 1).flatten(0, 1)
        if (pieces := len(by_term) * signal[0].numel() // MAX_STACKED + 1) == 1:
            return _Horner.apply(signal, by_term, bias, learned, prior, self.hops)
        parts = signal.chunk(pieces, dim=1)
        return torch.cat([_Horner.apply(part, by_term, bias, learned, prior, self.hops) for part in parts], dim=1)


def _hops(prior: Transitions, learned: Tensor, hops: int) -> Iterator[tuple[int, int, Tensor, Bands]]:
    """Each term after the signal itself, the term that it spreads, the graph, and where that is not zero."""
    for index, graph in enumerate([*prior.steps, learned]):
        for hop in range(hops):
            term = 1 + index * hops + hop
            yield term, term - 1 if hop else 0, graph, [] if graph is learned else prior.bands


def _rows(signal: Tensor, graph: Tensor) -> Tensor:
    """The view of a signal that `graph` multiplies from the right."""
    return signal.flatten(0, 2) if graph.ndim == 2 else signal.flatten(0, 1).transpose(0, 1)


def _propagate_into(result: Tensor, signal: Tensor, graph: Tensor, bands: Bands, add: bool) -> None:
    result, signal = _rows(result, graph), _rows(signal, graph)
    if graph.ndim == 3:  # a batched product cannot write with gaps
        (result.add_ if add else result.copy_)(multiply(signal, graph))
    elif not bands:
        multiply(signal, graph, result, add)
    for sources, targets in bands:
        multiply(signal[:, sources], graph[sources, targets], result[:, targets], add)


class _Horner(torch.autograd.Function):
    """`W0·x + (W1·x + W2·x·A)·A + …`, summed in place. Of the terms, only the learned graph's have to be kept."""

    @staticmethod
    def forward(
        ctx: Any, signal: Tensor, weight: Tensor, bias: Tensor, learned: Tensor, prior: Transitions, hops: int
    ) -> Tensor:
        ctx.hops = list(_hops(prior, learned.detach(), hops))
        fixed, kept = (
            multiply(part, signal.flatten(1)).view(-1, *signal.shape)
            for part in weight.split((1 + 2 * hops) * len(signal))
        )
        terms = [*fixed.unbind(), *kept.unbind()]
        for term, source, graph, bands in reversed(ctx.hops):
            _propagate_into(terms[source], terms[term], graph, bands, add=True)
        ctx.save_for_backward(signal, weight, kept)
        return terms[0] + bias

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        signal, weight, kept = ctx.saved_tensors
        by_term = gradient.new_empty(len(weight), gradient[0].numel())
        terms = by_term.view(-1, *signal.shape).unbind()
        terms[0].copy_(gradient)
        for term, source, graph, bands in ctx.hops:
            _propagate_into(terms[term], terms[source], graph.mT, bands, add=False)
        by_graph = None
        for term, (_, source, graph, _) in zip(kept, ctx.hops[-len(kept) :], strict=True):
            by_graph = multiply(_rows(term, graph).mT, _rows(terms[source], graph), by_graph, add=True)
        by_signal, by_weight = multiply(weight.T, by_term).view(signal.shape), multiply(by_term, signal.flatten(1).T)
        return by_signal, by_weight, terms[0].sum(dim=(1, 2, 3), keepdim=True), by_graph, None, None
