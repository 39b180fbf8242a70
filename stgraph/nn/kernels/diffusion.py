"""Diffusion convolution by Horner's rule, with a hand-written gradient."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from stgraph.nn.kernels.product import multiply, product
from stgraph.nn.transitions import Transitions

MAX_STACKED = 8_000_000  # values; the allocator would fetch a larger stack from the system each time


def diffuse(signal: Tensor, weight: Tensor, bias: Tensor, learned: Tensor, prior: Transitions, hops: int) -> Tensor:
    by_term = weight.unflatten(1, (-1, len(signal))).transpose(0, 1).flatten(0, 1)
    if (pieces := len(by_term) * signal[0].numel() // MAX_STACKED + 1) == 1:
        return _Horner.apply(signal, by_term, bias, learned, prior, hops)
    parts = signal.chunk(pieces, dim=1)
    return torch.cat([_Horner.apply(part, by_term, bias, learned, prior, hops) for part in parts], dim=1)


def walks(graphs: Iterable[Tensor], hops: int) -> Iterator[tuple[int, int, Tensor]]:
    """Each term after the signal itself, the term that it spreads, and the graph."""
    for term, (graph, hop) in enumerate(itertools.product(graphs, range(hops)), start=1):
        yield term, term - 1 if hop else 0, graph


def as_rows(signals: Tensor, graph: Tensor) -> Tensor:
    """The view of a signal, or of a stack of them, that `graph` multiplies from the right."""
    return signals.flatten(-4, -2) if graph.ndim == 2 else signals.flatten(-4, -3).transpose(-3, -2)


class _Horner(torch.autograd.Function):
    """`W0·x + (W1·x + W2·x·A)·A + …`, summed in place. Of the terms, only the learned graph's have to be kept."""

    @staticmethod
    def forward(
        ctx: Any, signal: Tensor, weight: Tensor, bias: Tensor, learned: Tensor, prior: Transitions, hops: int
    ) -> Tensor:
        ctx.hops, ctx.prior = list(walks(prior.steps.unbind(), hops)), prior
        weights = weight.split((1 + 2 * hops) * len(signal))
        fixed, kept = (product(part, signal.flatten(1)).view(-1, *signal.shape) for part in weights)
        terms, kept = fixed.flatten(1, 3).unbind(), as_rows(kept, learned).contiguous()
        for term, source, graph in reversed(ctx.hops):
            prior.walk(terms[term], graph, terms[source], add=True)
        for hop in reversed(range(1, hops)):
            multiply(kept[hop], learned, kept[hop - 1], add=True)
        result = fixed[0] + bias
        multiply(kept[0], learned, as_rows(result, learned), add=True)
        ctx.save_for_backward(signal, weight, learned, kept)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        signal, weight, learned, kept = ctx.saved_tensors
        stack = gradient.new_empty(len(weight) // len(signal), *signal.shape)
        gradient, terms = stack[0].copy_(gradient), stack.flatten(1, 3).unbind()
        for term, source, graph in ctx.hops:
            ctx.prior.walk(terms[source], graph.T, terms[term], add=False)
        # Transposed, since a graph for each window is stored that way.
        spread, grad_learned = as_rows(gradient, learned).contiguous(), learned.new_zeros(learned.shape)
        for source_term, term in zip(kept.unbind(), as_rows(stack[-len(kept) :], learned).unbind(), strict=True):
            multiply(spread.mT, source_term, grad_learned, add=True)
            spread = multiply(spread, learned.mT, term)
        stack = stack.view(len(weight), -1)
        grad_signal, grad_weight = product(weight.T, stack).view(signal.shape), product(stack, signal.flatten(1).T)
        return grad_signal, grad_weight, gradient.sum(dim=(1, 2, 3), keepdim=True), grad_learned.mT, None, None
