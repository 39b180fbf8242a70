"""A convolutional network along time, with the sensors as its channels."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline
from stgraph.nn.dropout import Dropout, Rate


class CNN(NeuralBaseline):
    @dataclass(frozen=True)
    class Settings:
        channels: PositiveInt
        layers: PositiveInt
        kernel: PositiveInt
        dropout: Rate

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.layers = nn.Sequential()
        for inputs in [graph.nodes + 1] + [settings.channels] * (settings.layers - 1):
            causal = nn.ZeroPad1d((settings.kernel - 1, 0))
            self.layers.extend([causal, nn.Conv1d(inputs, settings.channels, settings.kernel), nn.ReLU()])
        self.dropout = Dropout(settings.dropout)
        self.readout = nn.Linear(settings.channels * graph.window, graph.horizon * len(graph.targets))

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        features = self.layers(torch.cat([batch.past.mT, batch.past_clock[:, None]], dim=1))
        return self.readout(self.dropout(features.flatten(1))).unflatten(1, (self.graph.horizon, -1))
