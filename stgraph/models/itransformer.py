"""iTransformer (Liu et al., 2024): each sensor's whole window is a token, so attention runs between sensors."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline
from stgraph.nn.self_attention import AttentionSettings, self_attention


class ITransformer(NeuralBaseline):
    Settings = AttentionSettings

    def __init__(self, settings: AttentionSettings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.embed = nn.Linear(graph.window, settings.channels)
        self.layers = self_attention(settings)
        self.readout = nn.Linear(settings.channels, graph.horizon)

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        tokens = self.embed(torch.cat([batch.past.mT, batch.past_clock[:, None]], dim=1))
        return self.readout(self.layers(tokens)[:, self.target_nodes]).mT
