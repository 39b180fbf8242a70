"""The linear response to the future controls."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.nn.indices import indices


class PlanProjection(nn.Module):
    """From how far the plan moves each control to how far each target moves.

    Both are in standard units, not the window's: a step after a flat window has the same effect as any other.
    """

    def __init__(self, graph: PlantGraph) -> None:
        super().__init__()
        self.controls = indices(graph.controls)
        self.weight = nn.Parameter(
            1e-3 * torch.randn(graph.horizon * len(graph.controls), graph.horizon * len(graph.targets))
        )

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        moves = batch.controls - batch.past[:, -1:, self.controls]
        return (moves.flatten(1) @ self.weight).unflatten(1, (moves.shape[1], -1))
