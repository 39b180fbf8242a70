"""What every neural baseline is given, so that none loses for lack of it."""

from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.model import Model
from stgraph.nn.plan_projection import PlanProjection
from stgraph.nn.revin import RevIN, WindowScale


class NeuralBaseline(Model):
    """RevIN around `extrapolate`, plus a linear projection of the future controls."""

    def __init__(self, settings: Any, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.revin = RevIN(graph.nodes, graph.targets)
        self.plan = PlanProjection(graph) if graph.controls else None

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        """The published network. `batch.past` and the result are in each window's own units."""
        raise NotImplementedError

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        past, scale = self.revin(batch.past)
        return self.restore(self.extrapolate(replace(batch, past=past)), scale, batch)

    def restore(
        self, forecast: Float[Tensor, "batch horizon target"], scale: WindowScale, batch: GraphBatch
    ) -> Float[Tensor, "batch horizon target"]:
        forecast = self.revin.restore(forecast, scale)
        return forecast + self.plan(batch) if self.plan else forecast


def value_and_clock(batch: GraphBatch) -> Float[Tensor, "2 batch time node"]:
    """The two features that graph networks give each node."""
    return torch.stack([batch.past, batch.past_clock[..., None].expand_as(batch.past)])
