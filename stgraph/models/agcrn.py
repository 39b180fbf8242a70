"""The adaptive graph convolutional recurrent network (Bai et al., 2020)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from einops import rearrange
from jaxtyping import Float
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline, value_and_clock
from stgraph.nn.adaptive_gru import AdaptiveGRU, chebyshev
from stgraph.nn.graph_recurrence import spread
from stgraph.nn.static_graph import embedded_graph


class AGCRN(NeuralBaseline):
    @dataclass(frozen=True)
    class Settings:
        layers: PositiveInt
        units: PositiveInt
        embedding: PositiveInt
        order: Annotated[int, Field(ge=2)]  # Chebyshev terms; the first is the node itself

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.embedding = nn.Parameter(torch.randn(graph.nodes, settings.embedding))
        inputs = [2] + [settings.units] * (settings.layers - 1)
        self.layers = nn.ModuleList(
            AdaptiveGRU(size, settings.units, settings.embedding, settings.order) for size in inputs
        )
        self.readout = nn.Linear(settings.units, graph.horizon)

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        supports = chebyshev(embedded_graph(self.embedding, self.embedding).T.contiguous(), self.settings.order)
        signal = rearrange(value_and_clock(batch), "f b t n -> n f (t b)").contiguous()
        terms = list(spread(signal, supports).chunk(self.graph.window, dim=2))
        for layer in self.layers:
            terms = layer(terms, self.embedding, supports)
        state = terms[-1][self.target_nodes, : self.settings.units]
        return rearrange(self.readout(state.mT), "n b h -> b h n")

    def adjacency(self, batch: GraphBatch) -> dict[str, Float[Tensor, "source target"]]:
        return {"static": embedded_graph(self.embedding, self.embedding)}
