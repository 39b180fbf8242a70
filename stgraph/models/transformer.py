"""The Transformer's encoder (Vaswani et al., 2017), with a token for each row of the window."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline
from stgraph.nn.self_attention import AttentionSettings, self_attention


def sinusoids(length: int, channels: int) -> Float[Tensor, "time channel"]:
    channel = torch.arange(channels)
    angles = torch.arange(length)[:, None] / 10_000 ** (channel // 2 * 2 / channels)
    return angles.sin().where(channel % 2 == 0, angles.cos())


class Transformer(NeuralBaseline):
    Settings = AttentionSettings

    def __init__(self, settings: AttentionSettings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.embed = nn.Linear(graph.nodes + 1, settings.channels)
        self.position = nn.Buffer(sinusoids(graph.window, settings.channels), persistent=False)
        self.layers = self_attention(settings)
        self.readout = nn.Linear(settings.channels, graph.horizon * len(graph.targets))

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        tokens = self.embed(torch.cat([batch.past, batch.past_clock[..., None]], dim=-1)) + self.position
        return self.readout(self.layers(tokens)[:, -1]).unflatten(1, (self.graph.horizon, -1))
