"""LagNet: each target reads its upstream sensors and the planned controls at the moment that will reach it.

A linear path solved in closed form and a small network forecast the change from the last value independently, since
their errors then differ and partly cancel. Validation rows decide each one's share, target by target.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from jaxtyping import Float
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.windows import Examples
from stgraph.linear.stacking import stack_weights
from stgraph.models.lagnet_linear import LinearPath, LinearSettings
from stgraph.models.lagnet_network import LagNetwork, NetworkSettings
from stgraph.models.model import Model
from stgraph.models.upstream import Upstream

LAG_UNIT = 5.0  # steps per unit of the learned shift, so that a lag can travel within the training budget


class LagNet(Model):
    reads_calendar = True
    uses_graph = True

    @dataclass(frozen=True)
    class Settings(LinearSettings, NetworkSettings):
        delays: bool = True  # false reads every source as it is now
        min_lookback: Annotated[int, Field(ge=2)] = 64
        routes: PositiveInt = 8  # into each target, besides the controls

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.upstream = Upstream(graph, settings.routes, settings.min_lookback, settings.delays)
        self.lookback = self.upstream.lookback
        self.linear = LinearPath(settings, graph, self.upstream)
        self.network = LagNetwork(settings, graph, self.upstream)
        self.shift = nn.Parameter(torch.zeros_like(self.upstream.lags), requires_grad=settings.delays)
        self.network_share: Tensor = nn.Buffer(torch.full((len(graph.targets),), 0.5))

    @property
    def lags(self) -> Float[Tensor, " edge"]:
        """In steps. The linear path keeps the starting lags, for which it was solved."""
        return (self.upstream.lags + LAG_UNIT * self.shift).abs() if self.settings.delays else self.upstream.lags

    def paths(self, batch: GraphBatch) -> list[Float[Tensor, "batch horizon target"]]:
        return [self.linear(batch, self.upstream(batch)), self.network(batch, self.upstream(batch, self.lags))]

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        if self.training:
            return self.last(batch) + self.network(batch, self.upstream(batch, self.lags))
        linear, network = self.paths(batch)
        return self.last(batch) + linear + self.network_share * (network - linear)

    def training_forecast(self, batch: GraphBatch) -> tuple[Float[Tensor, "batch horizon target"], float]:
        """Always in full precision: its features are small differences between means."""
        with torch.autocast("cuda" if batch.past.is_cuda else "cpu", enabled=False):
            return self(batch), 0.0

    def delays(self) -> dict[tuple[int, int], float]:
        return dict(zip(self.upstream.ends, self.lags.tolist(), strict=True))

    def adjacency(self, batch: GraphBatch) -> dict[str, Float[Tensor, "source target"]]:
        weights = self.network.arrive.unflatten(1, (self.upstream.count, -1)).norm(dim=(2, 3))
        matrix = weights.new_zeros(self.graph.nodes, self.graph.nodes)
        matrix[tuple(zip(*self.upstream.ends, strict=True))] = (weights / weights.sum(dim=1, keepdim=True)).flatten()
        return {"routes": matrix.fill_diagonal_(0)}

    def solve(self, training: Examples, validation: Examples | None) -> None:
        self.linear.solve(training, self.upstream)
        if validation:
            self.network.fit_scales(training.thinned(2000), self.upstream)

    @torch.no_grad()
    def settle(self, validation: Examples) -> None:
        self.eval()
        errors = torch.stack(validation.collect(self.paths, self.lookback)) - validation.changes
        self.network_share = stack_weights(errors, tolerance=0.01, pooling=0.5)[1]
