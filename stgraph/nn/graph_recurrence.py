"""The time loop of a GRU in which every node has its own weights, and reads the others through fixed supports."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.kernels.product import product


class StepMap(NamedTuple):
    """Each step's `drive + weights @ spread(state)`. The drive is what the input adds, made for all steps at once."""

    drive: Float[Tensor, "node output time batch"]
    weights: Float[Tensor, "node output term"]


def spread(
    signal: Float[Tensor, "node channel column"], supports: Sequence[Float[Tensor, "node node"]]
) -> Float[Tensor, "node term column"]:
    """The signal, then its product with each support. Columns act on rows."""
    return torch.cat([signal, *(product(each, signal.flatten(1)).view_as(signal) for each in supports)], dim=1)


class GRUStep(NamedTuple):
    gates: Tensor  # reset, then update
    gated: Tensor  # the state after the reset gate, spread
    candidate: Tensor
    terms: Tensor  # the new state, spread


def unroll(
    to_gates: Tensor, on_gates: Tensor, to_candidate: Tensor, on_candidate: Tensor, *supports: Tensor
) -> Iterator[GRUStep]:
    first, *later = zip(to_gates.unbind(2), to_candidate.unbind(2), strict=True)
    gates, candidate = first[0].sigmoid(), torch.tanh(first[1])  # the state starts at zero
    state = candidate * (1 - gates.chunk(2, dim=1)[1])
    terms = spread(state, supports)
    yield GRUStep(gates, torch.zeros_like(terms), candidate, terms)
    for gate_drive, candidate_drive in later:
        gates = torch.baddbmm(gate_drive, on_gates, terms).sigmoid_()
        reset, update = gates.chunk(2, dim=1)
        gated = spread(reset * state, supports)
        # tanh(a) is 2·sigmoid(2a) - 1, which some CPUs compute three times as fast.
        candidate = torch.baddbmm(candidate_drive, on_candidate, gated, beta=2, alpha=2).sigmoid_().mul(2).sub_(1)
        state = torch.lerp(candidate, state, update)
        terms = spread(state, supports)
        yield GRUStep(gates, gated, candidate, terms)
