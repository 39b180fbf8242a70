"""A static graph with a gate on every edge, so that it can be sparse."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import PlantGraph
from stgraph.nn.static_graph import StaticGraph


@dataclass(frozen=True)
class GateSettings:
    opening: float = 4.0  # of a link's gate, for each unit of partial correlation; a sensor's own gate starts at 1
    ajar: float = 0.2  # all the other gates into a sensor together, so that descent can open any of them
    unsupported: float = 0.25  # the whole prior's weight into a sensor, beside the links that the data shows
    unit: float = 5.0  # of a gate's logarithm, so that it can open or shut within the training budget


GATES = GateSettings()


def link_evidence(graph: PlantGraph) -> Float[Tensor, "source target"]:
    """The size of each link's partial correlation in the training rows. A declared link has none for being declared."""
    evidence = torch.zeros(graph.nodes, graph.nodes)
    evidence[tuple(graph.edge_index)] = torch.tensor([max(link.strength, 0.0) for link in graph.links]).sqrt()
    return evidence


def supported_prior(graph: PlantGraph) -> Float[Tensor, "source target"]:
    """The links that the data shows, and faintly the rest of the prior, which joins all the sensors of a stage."""
    own = torch.eye(graph.nodes)
    between = graph.prior * (1 - own)
    return own + link_evidence(graph) + GATES.unsupported * between / between.sum(dim=0).clamp(min=1)


class GatedGraph(nn.Module):
    """`softmax(relu(E1·E2ᵀ) + log G)`. Without the gates G no weight can fall below that of an unrelated pair.

    What a sensor takes from no other stays on the diagonal, so one that nothing drives need not have a source.
    """

    def __init__(self, embedded: StaticGraph, evidence: Float[Tensor, "node node"]) -> None:
        super().__init__()
        self.sources, self.targets = embedded.sources, embedded.targets
        start = (GATES.opening * evidence + GATES.ajar / len(evidence)).fill_diagonal_(1)
        self.log_gates = nn.Parameter(start.log() / GATES.unit)

    def forward(self) -> Float[Tensor, "node node"]:
        return ((self.sources @ self.targets.T).relu() + GATES.unit * self.log_gates).softmax(dim=0)
