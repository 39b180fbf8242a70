"""Ridge regression from the window and the future controls to each target's change."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Float
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from stgraph.cores import map_on_cores, run_on_cores
from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.bins import GeometricBins, from_last
from stgraph.data.windows import Examples
from stgraph.identification.screening import correlated_sensors, nearest_controls, standardised
from stgraph.linear.ridge import LeastSquares, without_few_gaps
from stgraph.models.model import Model


@dataclass(frozen=True)
class RidgeLimits:
    sensors: int = 100  # up to so many sensors and features, every target reads them all
    features: int = 4000
    cells: int = 100_000_000  # of the features, and of the labels, which bounds the memory
    origins: int = 4000  # but this many are used in any case
    give_up: float = 1.3  # times the least error; weaker penalties than that, which are slow to solve, are not tried
    rounds: int = 3  # in which a target's sensors are chosen, each after a rough fit
    rough_origins: int = 6000
    rough_penalty: float = 0.01
    rough_steps: int = 6  # of the plan, that the rough fit reads


LIMITS = RidgeLimits()

Changes = Float[Tensor, "origin horizon target"]


class HeldOutWindows(NamedTuple):
    """A penalty is judged by how a fit to `known` forecasts `actual` from the `unseen` features."""

    known: Changes
    unseen: Float[Tensor, "later feature"]
    actual: Float[Tensor, "later horizon target"]


class Ridge(Model):
    reads_calendar = True

    @dataclass(frozen=True)
    class Settings:
        penalties: tuple[PositiveFloat, ...] = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
        sensors: PositiveInt = 24  # shown to each target of a large plant, besides its nearest controls

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        # A window that is too wide to solve row by row is summarised.
        fine = graph.window if graph.window * graph.nodes <= LIMITS.features else 2
        self.bins = GeometricBins(graph.window, 2.0, fine)
        features = self.bins.count * graph.nodes + graph.horizon * len(graph.controls)
        self.weights: Tensor = nn.Buffer(torch.zeros(features, graph.horizon * len(graph.targets)))
        self.bias: Tensor = nn.Buffer(torch.zeros(graph.horizon * len(graph.targets)))
        self.penalty = nn.Buffer(torch.ones(len(graph.targets)))

    def features(self, batch: GraphBatch) -> Float[Tensor, "batch feature"]:
        return torch.cat([self.bins(batch.past).flatten(1), batch.controls.flatten(1)], dim=1)

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        change = self.features(batch) @ self.weights + self.bias
        return self.last(batch) + change.unflatten(1, (self.graph.horizon, -1))

    def solve(self, training: Examples, validation: Examples | None) -> None:
        most = max(LIMITS.origins, LIMITS.cells // max(self.weights.shape))
        features, changes = self._table(training.thinned(most))
        holdout = _holdout(features, changes, *self._table(validation.thinned(LIMITS.origins))) if validation else None
        steps, penalties = (self.graph.horizon, -1), sorted(self.settings.penalties, reverse=True)
        self.weights.zero_()

        def solve(part: tuple[Tensor | slice, slice]) -> None:
            columns, targets = part
            problem, labels = LeastSquares(_chosen(features, columns)), changes[..., targets].flatten(1)
            if holdout:
                rows = holdout.known[..., targets], _chosen(holdout.unseen, columns), holdout.actual[..., targets]
                self.penalty[targets] = problem.best_penalties(penalties, *rows, power=1, give_up=LIMITS.give_up)
            weights, bias = problem.solve(labels, self.penalty[targets].repeat(self.graph.horizon))
            self.weights.unflatten(1, steps)[columns, :, targets] = weights.unflatten(1, steps)
            self.bias.view(steps)[:, targets] = bias.view(steps)

        run_on_cores(solve, self._parts(features, changes), features.is_cuda)

    def _table(self, examples: Examples) -> tuple[Float[Tensor, "origin feature"], Changes]:
        return examples.collect(lambda batch: [self.features(batch)], self.lookback)[0], examples.changes

    def _parts(self, features: Tensor, changes: Changes) -> Iterator[tuple[Tensor | slice, slice]]:
        """Features, and the targets that read them. Among too many, the few that matter to a target would drown."""
        if len(self.weights) <= LIMITS.features and self.graph.nodes <= max(LIMITS.sensors, self.settings.sensors):
            yield slice(None), slice(None)
            return
        # Every so many rows will do for the choice, but all those of a target that is seldom measured.
        labelled, every = changes.isfinite().any(dim=1), -(-len(features) // LIMITS.rough_origins)
        sample = labelled[:, labelled.sum(dim=0) < len(features) / 2].any(dim=1)
        sample[::every] = True
        features, changes = features[sample], changes[sample]
        graph, places = self.graph, torch.arange(len(self.weights), device=features.device)
        past, plan = places.tensor_split([self.bins.count * graph.nodes])
        past, plan = past.view(graph.nodes, -1), plan.view(graph.horizon, -1)
        near = nearest_controls(graph).to(features.device)
        shown = torch.cat([self.target_nodes[:, None], self.control_nodes[near]], dim=1)
        history = standardised(from_last(features[:, past]))
        rough_plan = plan[:: -(-graph.horizon // LIMITS.rough_steps)]

        def columns(sensors: Tensor, steps: Tensor) -> Tensor:
            """Each target's features, given its sensors and the steps of the plan that it reads."""
            return torch.cat([past[sensors].flatten(1), steps[:, near].transpose(0, 1).flatten(1)], dim=1)

        def residuals(reads: Tensor, target: int) -> Tensor:
            return _rough_residuals(_chosen(features, reads[target]), changes[..., target])

        # Each round looks for what the sensors so far leave unexplained, or a bank of like ones would take every place.
        for done in range(1, LIMITS.rounds + 1):
            left = partial(residuals, columns(shown, rough_plan))
            errors = list(map_on_cores(left, range(len(shown)), features.is_cuda))
            count = near.shape[1] + max(1, self.settings.sensors * done // LIMITS.rounds)
            shown = correlated_sensors(history, torch.stack(errors, dim=-1), shown, count)
        for target, read in enumerate(columns(shown, plan)):
            yield read, slice(target, target + 1)


def _chosen(features: Tensor, columns: Tensor | slice) -> Tensor:
    return features[:, columns] if isinstance(columns, slice) else features.index_select(1, columns)


def _holdout(features: Tensor, changes: Changes, unseen: Tensor, actual: Tensor) -> HeldOutWindows:
    """A target that is silent in the validation rows is judged on the last quarter of its training rows."""
    count = changes.isfinite().any(dim=1, keepdim=True).cumsum(dim=0)
    kept_back = actual.isnan().all(dim=(0, 1)) & (count > 0.75 * count[-1])
    if not (rows := kept_back.any(dim=(1, 2))).any():
        return HeldOutWindows(changes, unseen, actual)
    known, later = changes.masked_fill(kept_back, torch.nan), changes.where(kept_back, torch.nan)
    return HeldOutWindows(known, torch.cat([unseen, features[rows]]), torch.cat([actual, later[rows]]))


def _rough_residuals(features: Tensor, labels: Float[Tensor, "origin horizon"]) -> Float[Tensor, "origin horizon"]:
    weights, bias = LeastSquares(features).solve(without_few_gaps(labels), labels.new_tensor([LIMITS.rough_penalty]))
    return labels - features @ weights - bias
