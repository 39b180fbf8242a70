"""DLinear (Zeng et al., 2023): one linear map of each target's trend, and one of its remainder."""

from dataclasses import dataclass

from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline
from stgraph.nn.decomposition import decompose


class DLinear(NeuralBaseline):
    @dataclass(frozen=True)
    class Settings:
        trend_span: PositiveInt
        bare: bool  # as published: no RevIN, and no projection of the controls

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.trend, self.remainder = (nn.Linear(graph.window, graph.horizon) for _ in range(2))
        if settings.bare:
            del self.revin, self.plan
            self.uses_controls = False

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        trend, remainder = decompose(batch.past.mT[:, self.target_nodes], self.settings.trend_span)
        return (self.trend(trend) + self.remainder(remainder)).mT

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        return self.extrapolate(batch) if self.settings.bare else super().forward(batch)
