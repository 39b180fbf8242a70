"""The dynamic graph convolutional recurrent network (Li et al., 2021)."""

from dataclasses import dataclass, replace

import torch
from einops import rearrange
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline, value_and_clock
from stgraph.nn.dynamic_gru import DynamicGRU
from stgraph.nn.pointwise import Pointwise
from stgraph.nn.transitions import Transitions


class DGCRN(NeuralBaseline):
    """The decoder always reads its own last output: no model is shown the targets' future."""

    uses_graph = True

    @dataclass(frozen=True)
    class Settings:
        units: PositiveInt
        embedding: PositiveInt
        hops: PositiveInt

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.transitions = Transitions(graph.adjacency)
        self.embeddings = nn.Parameter(torch.randn(2, settings.embedding, 1, graph.nodes))
        self.encoder, self.decoder = (
            DynamicGRU(2, settings.units, settings.embedding, settings.hops) for _ in range(2)
        )
        self.readout = Pointwise(settings.units, 1)

    def encode(self, batch: GraphBatch) -> tuple[Float[Tensor, "unit batch node"], Float[Tensor, "batch node node"]]:
        """The state at the origin, and the graph that was made there."""
        state = batch.past.new_zeros(self.settings.units, *batch.past[:, 0].shape)
        for inputs in value_and_clock(batch).unbind(2):
            state, dynamic = self.encoder(inputs, state, self.embeddings, self.transitions.steps)
        return state, dynamic

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        state, _ = self.encode(batch)
        values = [torch.zeros_like(state[:1])]
        for clock in batch.future_clock.unbind(1):
            inputs = torch.cat([values[-1], clock[:, None].expand_as(values[-1])])
            state, _ = self.decoder(inputs, state, self.embeddings, self.transitions.steps)
            values.append(self.readout(state))
        return rearrange(torch.cat(values[1:]), "h b n -> b h n")[..., self.target_nodes]

    def adjacency(self, batch: GraphBatch) -> dict[str, Float[Tensor, "source target"]]:
        _, dynamic = self.encode(replace(batch, past=self.revin(batch.past)[0]))
        return {"dynamic": dynamic.mean(dim=0)}
