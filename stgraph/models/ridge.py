"""Ridge regression from the window and the future controls to each target's change."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from pydantic import PositiveFloat
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.windows import Examples
from stgraph.models.model import Model
from stgraph.nn.bins import GeometricBins
from stgraph.nn.least_squares import LeastSquares, without_few_gaps
from stgraph.nn.product import product

MAX_SIDE = 4000  # of the matrix that is decomposed: the features or the rows, whichever are fewer
HOPELESS = 1.3
MAX_CELLS = 100_000_000  # of the features, and of the labels


class Ridge(Model):
    @dataclass(frozen=True)
    class Settings:
        penalties: tuple[PositiveFloat, ...] = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        # A window that is too wide to solve row by row is summarised.
        self.bins = GeometricBins(graph.window, 2.0, graph.window if graph.window * graph.nodes <= MAX_SIDE else 2)
        features = self.bins.count * graph.nodes + graph.horizon * len(graph.controls)
        self.weights: Tensor = nn.Buffer(torch.zeros(features, graph.horizon * len(graph.targets)))
        self.bias: Tensor = nn.Buffer(torch.zeros(graph.horizon * len(graph.targets)))
        self.penalty = nn.Buffer(torch.ones(len(graph.targets)))

    def features(self, batch: GraphBatch) -> Float[Tensor, "batch feature"]:
        return torch.cat([self.bins(batch.past).flatten(1), batch.controls.flatten(1)], dim=1)

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        change = product(self.features(batch), self.weights) + self.bias
        return self.last(batch) + change.unflatten(1, (self.graph.horizon, -1))

    def solve(self, training: Examples, validation: Examples | None) -> None:
        training = training.thinned(MAX_SIDE if len(self.weights) > MAX_SIDE else MAX_CELLS // max(self.weights.shape))
        problem, changes = LeastSquares(self._features_of(training)), training.changes.flatten(1)
        if validation:
            self._choose_penalties(problem, without_few_gaps(changes), validation.thinned(MAX_SIDE))
        self.weights, self.bias = problem.solve(changes, self.penalty.repeat(self.graph.horizon))

    def _features_of(self, examples: Examples) -> Float[Tensor, "origin feature"]:
        return examples.collect(lambda batch: [self.features(batch)], self.lookback)[0]

    def _choose_penalties(self, problem: LeastSquares, changes: Tensor, validation: Examples) -> None:
        """From strong to weak, until every target is clearly past its best; the weak ones are slow to solve."""
        features, actual = self._features_of(validation), validation.changes
        penalties = changes.new_tensor(sorted(self.settings.penalties, reverse=True))
        best = torch.full_like(self.penalty, torch.inf)
        for penalty, (weights, bias) in zip(penalties, problem.solve_each(changes, penalties), strict=True):
            error = ((product(features, weights) + bias).view_as(actual) - actual).abs().nansum(dim=(0, 1))
            if (error > HOPELESS * best).all():
                break
            self.penalty[error < best], best = penalty, best.minimum(error)
