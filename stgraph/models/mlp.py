"""A fully connected network on the whole window at once."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline
from stgraph.nn.dense import dense
from stgraph.nn.dropout import Rate


class MLP(NeuralBaseline):
    @dataclass(frozen=True)
    class Settings:
        units: PositiveInt
        layers: PositiveInt
        dropout: Rate

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        inputs, outputs = graph.window * graph.nodes + 1, graph.horizon * len(graph.targets)
        self.layers = dense(inputs, [settings.units] * settings.layers, outputs, settings.dropout)

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        window = torch.cat([batch.past.flatten(1), batch.past_clock[:, -1:]], dim=1)
        return self.layers(window).unflatten(1, (self.graph.horizon, -1))
