"""AGCRN's recurrent layer: a GRU whose linear maps are graph convolutions with weights of each node's own."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.product import product
from stgraph.nn.step_weights import StepWeights
from stgraph.nn.tanh import tanh


def chebyshev(
    signal: Float[Tensor, "node channel column"], graph: Float[Tensor, "node node"], order: int
) -> Float[Tensor, "node term column"]:
    """The signal under the graph's first `order` Chebyshev polynomials, one after the other. Columns act on rows."""
    terms = [signal]
    while len(terms) < order:
        spread = product(graph, terms[-1].flatten(1)).view_as(signal)
        terms.append(2 * spread - terms[-2] if len(terms) > 1 else spread)
    return torch.cat(terms, dim=1)


class WeightPool(nn.Module):
    """Each node's weights on the input and on the state, as its embedding's blend of a shared pool."""

    def __init__(self, rank: int, inputs: int, states: int, outputs: int) -> None:
        super().__init__()
        deviation = (3 * rank * (inputs + states)) ** -0.5  # with unit embeddings, that of nn.Linear
        self.on_input = nn.Parameter(deviation * torch.randn(rank, outputs, inputs))
        self.on_state = nn.Parameter(deviation * torch.randn(rank, outputs, states))
        self.bias = nn.Parameter(torch.zeros(rank, outputs))

    def forward(
        self, embedding: Float[Tensor, "node rank"], inputs: Float[Tensor, "node input time batch"]
    ) -> StepWeights:
        on_input, on_state = (
            product(embedding, pool.flatten(1)).unflatten(1, pool.shape[1:]) for pool in (self.on_input, self.on_state)
        )
        drive = product(on_input, inputs.flatten(2)).add_((embedding @ self.bias)[..., None])
        return StepWeights(on_state, drive.unflatten(2, inputs.shape[2:]))


class AdaptiveGRU(nn.Module):
    def __init__(self, inputs: int, units: int, rank: int, order: int) -> None:
        super().__init__()
        self.units, self.order = units, order
        self.gates = WeightPool(rank, order * inputs, order * units, 2 * units)
        self.candidate = WeightPool(rank, order * inputs, order * units, units)

    def forward(
        self,
        signal: list[Float[Tensor, "node input batch"]],
        embedding: Float[Tensor, "node rank"],
        graph: Float[Tensor, "node node"],
    ) -> list[Float[Tensor, "node output batch"]]:
        """The `chebyshev` terms of the state after each step, from those of the input: the next layer reuses them."""
        inputs = torch.stack(signal, dim=2)
        gates, candidate = self.gates(embedding, inputs), self.candidate(embedding, inputs)
        state = tanh(candidate.first) * (1 - gates.first[:, self.units :].sigmoid())
        terms = [chebyshev(state, graph, self.order)]
        for _ in signal[1:]:
            reset, keep = gates(terms[-1]).sigmoid_().chunk(2, dim=1)
            fresh = tanh(candidate(chebyshev(reset * state, graph, self.order)))
            state = torch.addcmul(fresh, keep, state - fresh)
            terms.append(chebyshev(state, graph, self.order))
        return terms
