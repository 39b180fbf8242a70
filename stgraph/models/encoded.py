"""Any built-in model on a plant that has categories, known inputs or a calendar."""

import copy
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.encoder import Encoder
from stgraph.data.windows import Examples
from stgraph.models.model import Model
from stgraph.models.unknown_state import Forecast, UnknownState


class Encoded(Model):
    """`inner` is built on the encoder's graph. A target that is a grade is held, since no number lies between two."""

    def __init__(self, inner: Model, encoder: Encoder, graph: PlantGraph) -> None:
        super().__init__(inner.settings, graph)
        self.inner, self.encoder = inner, encoder
        self.lookback, self.uses_controls = inner.lookback, inner.uses_controls
        held = [len(graph.scaler.encoding.codes.get(target, ())) > 2 for target in graph.targets]
        self.held = nn.Buffer(torch.tensor(held), persistent=False)
        self.unknown_state = UnknownState(graph) if graph.scaler.encoding.codes else None

    def forward(self, batch: GraphBatch) -> Forecast:
        forecast = self._forecast(batch)
        if self.unknown_state is None:
            return forecast
        return self.unknown_state(batch, self.encoder.over_horizon(batch), forecast, self._forecast)

    def _forecast(self, batch: GraphBatch) -> Forecast:
        return self.last(batch).where(self.held, self.inner(self.encoder(batch)))

    def training_forecast(self, batch: GraphBatch) -> tuple[Forecast, Float[Tensor, ""] | float]:
        forecast, penalty = self.inner.training_forecast(self.encoder(batch))
        return self.last(batch).where(self.held, forecast), penalty

    def solve(self, training: Examples, validation: Examples | None) -> None:
        self.inner.solve(self._encoded(training), None if validation is None else self._encoded(validation))

    def settle(self, validation: Examples) -> None:
        self.inner.settle(self._encoded(validation))
        if self.unknown_state:
            self.eval()
            self.unknown_state.fit(validation, self.lookback, self._forecast)

    def _encoded(self, examples: Examples) -> Examples:
        windows = copy.copy(examples.windows)
        windows.encoder = self.encoder
        return replace(examples, windows=windows)

    def adjacency(self, batch: GraphBatch) -> dict[str, Float[Tensor, "source target"]]:
        """A category has the largest weight of any of its states."""
        nodes, parents = self.graph.nodes, self.encoder.parents[:, None].expand(-1, self.graph.nodes)
        return {
            name: matrix[:nodes, :nodes].scatter_reduce(0, parents, matrix[: len(parents), :nodes], "amax")
            for name, matrix in self.inner.adjacency(self.encoder(batch)).items()
        }

    def delays(self) -> dict[tuple[int, int], float]:
        return {ends: lag for ends, lag in self.inner.delays().items() if max(ends) < self.graph.nodes}

    def learned_numbers(self) -> int:
        return self.inner.learned_numbers()
