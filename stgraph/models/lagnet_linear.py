"""LagNet's linear path: a sparse, robust regression for each target, solved in closed form."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.windows import Examples
from stgraph.models.anchor import Anchor, recency
from stgraph.models.sources import telling_sensors
from stgraph.models.upstream import Arrivals, Upstream
from stgraph.nn.bins import MEDIAN_SPANS, GeometricBins, median_offsets
from stgraph.nn.robust_ridge import RobustRidge, Solution, relevance_penalty
from stgraph.nn.stacking import stack_weights
from stgraph.nn.standardise import Standardise

MAX_ROWS = 8000
OWN_LIMIT, OTHER_LIMIT = 8, 4  # in deviations
OWN_PENALTY, ARRIVAL_PENALTY = 0.1, 0.3


class LinearPath(nn.Module):
    """A target's features are its own history, the histories of the sensors that tell most about it, and then, step
    by step, what the controls do and what arrives from upstream. A step sees nothing that is planned for a later one.
    """

    def __init__(self, graph: PlantGraph, upstream: Upstream, sensors: int, routes: int, half_life: float) -> None:
        super().__init__()
        self.graph, self.routes, self.half_life = graph, min(routes, upstream.count), half_life
        targets, controls = len(graph.targets), len(graph.controls)
        self.own_bins, self.bins = GeometricBins(upstream.lookback, 1.25, 6), GeometricBins(upstream.lookback, 1.5, 3)
        self.own_scale = Standardise(targets, self.own_bins.count - 1 + len(MEDIAN_SPANS))
        self.history_scale = Standardise(graph.nodes, self.bins.count)
        self.arrival_scale = Standardise(targets, graph.horizon, controls + self.routes)
        self.shown = nn.Buffer(torch.zeros(targets, min(graph.nodes, sensors + controls), dtype=torch.long))

        # Each feature's group for the penalty, and the first step that may use it.
        own, shown, per_step = 1 + self.own_scale.gain.shape[1], self.shown.shape[1], controls + self.routes
        self.own_count, history = own, shown * self.bins.count
        steps, zeros = torch.arange(graph.horizon), torch.zeros(own, dtype=torch.long)
        sensor = [
            zeros,
            1 + torch.arange(history) // self.bins.count,
            1 + shown + torch.arange(per_step).repeat(len(steps)),
        ]
        kind = [zeros, 2 + torch.arange(history) % self.bins.count, torch.ones(per_step * len(steps), dtype=torch.long)]
        self.sensor, self.kind = (nn.Buffer(torch.cat(parts), persistent=False) for parts in (sensor, kind))
        first_step = torch.cat([torch.zeros(own + history), steps.repeat_interleave(per_step)])
        self.allowed = nn.Buffer(first_step[:, None] <= steps, persistent=False)
        self.anchor = Anchor(graph.horizon, targets)
        self.weights = nn.Buffer(torch.zeros(targets, *self.allowed.shape))

    def raw_features(self, batch: GraphBatch, arrivals: Arrivals) -> list[Tensor]:
        """Differences between neighbouring bins, which stay small when a sensor drifts to a new level."""
        own_past, bins = batch.past[..., self.graph.targets], self.bins(batch.past)
        own = torch.cat([self.own_bins(own_past).diff(dim=-1), median_offsets(own_past)], dim=-1)
        history = torch.cat([bins.diff(dim=-1), bins[..., :4].mean(dim=-1, keepdim=True)], dim=-1)
        moves = batch.controls.diff(dim=1, prepend=batch.past[:, -1:, self.graph.controls])
        moves = moves[:, None].expand(-1, len(self.graph.targets), -1, -1)
        return [own, history, torch.cat([moves, arrivals[:, :, : self.routes].diff(dim=-1).mT], dim=-1)]

    def scaled(self, own: Tensor, history: Tensor, arrivals: Tensor) -> list[Tensor]:
        bins, medians = self.own_scale(own).tensor_split([-len(MEDIAN_SPANS)], dim=-1)
        own = torch.cat([torch.ones_like(medians[..., :1]), bins.clamp(-OWN_LIMIT, OWN_LIMIT), medians], dim=-1)
        return [
            own,
            self.history_scale(history).clamp(-OTHER_LIMIT, OTHER_LIMIT),
            self.arrival_scale(arrivals).flatten(2),
        ]

    def forward(self, batch: GraphBatch, arrivals: Arrivals) -> Float[Tensor, "batch horizon target"]:
        raw = self.raw_features(batch, arrivals)
        own, history, arriving = self.scaled(*raw)
        features = torch.cat([own, history[:, self.shown].flatten(2), arriving], dim=-1)
        return self.anchor(raw[0][..., -len(MEDIAN_SPANS) :]) + torch.einsum("btf,tfh->bht", features, self.weights)

    @torch.no_grad()
    def solve(self, examples: Examples, upstream: Upstream) -> None:
        examples = examples.thinned(MAX_ROWS)
        batches = [self.raw_features(batch, upstream(batch)) for batch in examples.batches(upstream.lookback)]
        raw = [torch.cat(part) for part in zip(*batches, strict=True)]
        for scale, features in zip((self.own_scale, self.history_scale, self.arrival_scale), raw, strict=True):
            scale.fit(features)
        own, history, arriving = self.scaled(*raw)

        changes, medians = examples.changes, raw[0][..., -len(MEDIAN_SPANS) :]
        importance = recency(changes, self.half_life)
        self.anchor.fit(medians, changes, importance)
        for target, labels in enumerate((changes - self.anchor(medians)).unbind(dim=-1)):
            rows = labels.isfinite().any(dim=1)
            size = labels.abs().nanmean(dim=0).nan_to_num()
            if size.any():
                problem = RobustRidge((labels / size.clamp(min=1e-9))[rows], importance[rows])
                self._solve_target(target, problem, own[rows, target], history[rows], arriving[rows, target])
                self.weights[target] *= size

    def _solve_target(self, target: int, problem: RobustRidge, own: Tensor, history: Tensor, arriving: Tensor) -> None:
        """From its own history alone to ever sparser uses of the rest; the held-out errors decide the mix."""

        def refine(features: Tensor, penalty: Tensor, guess: Tensor, rounds: int) -> Solution:
            solution = problem.solve(features, penalty, guess, self.allowed[: len(penalty)])
            for _ in range(rounds - 1):
                solution = problem.solve(
                    features, penalty, solution.fitted, self.allowed[: len(penalty)], solution.strength
                )
            return solution

        solutions = [refine(own, own.new_ones(self.own_count), torch.zeros_like(problem.labels), 3)]
        wanted = [self.graph.targets[target], *self.graph.controls]
        unexplained = problem.labels - solutions[0].fitted
        self.shown[target] = telling_sensors(history[..., :-1], unexplained, wanted, self.shown.shape[1])
        features = torch.cat([own, history[:, self.shown[target]].flatten(1), arriving], dim=1)
        penalty = torch.where(self.kind == 0, OWN_PENALTY, torch.where(self.kind == 1, ARRIVAL_PENALTY, 1.0))
        solutions.append(refine(features, penalty, solutions[0].fitted, 2))
        for _ in range(2):
            penalty = relevance_penalty(solutions[-1].weights, self.sensor, self.kind)
            solutions.append(refine(features, penalty, solutions[-1].fitted, 1))

        errors = (
            torch.stack([*(solution.held_out for solution in solutions), torch.zeros_like(problem.labels)])
            - problem.labels
        )
        shares = stack_weights((errors * problem.importance[:, None])[..., None], tolerance=0.002)[:-1, 0]
        self.weights[target] = 0
        for share, solution in zip(shares, solutions, strict=True):
            self.weights[target, : len(solution.weights)] += share * solution.weights
