"""LagNet's linear path: a sparse, robust regression for each target, solved in closed form."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from stgraph.cores import run_on_cores
from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.bins import GeometricBins
from stgraph.data.ratios import Ratios
from stgraph.data.windows import Examples
from stgraph.identification.screening import correlated_sensors, nearest_controls
from stgraph.linear.robust_ridge import RobustRidge
from stgraph.linear.standardise import Standardise
from stgraph.models.anchor import Anchor, recency
from stgraph.models.upstream import Arrivals, Upstream
from stgraph.nn.indices import indices
from stgraph.nn.medians import MEDIAN_SPANS, median_offsets


@dataclass(frozen=True)
class LinearTuning:
    max_rows: int = 8000  # bounds the time on a long record
    own_limit: float = 8  # in deviations, so that a spike is not extrapolated
    other_limit: float = 4
    own_penalty: float = 0.1  # at first, beside 1 for the other sensors' histories, most of which do not matter
    arrival_penalty: float = 0.3


TUNING = LinearTuning()


@dataclass(frozen=True)
class LinearSettings:
    controls: PositiveInt | None = None  # that each target reads, at most; by default, fewer the more targets
    linear_sensors: PositiveInt = 10  # besides those
    linear_routes: NonNegativeInt = 3
    half_life: PositiveFloat = 1.0  # of a row's weight, as a share of the record


class LinearPath(nn.Module):
    """A target's features are its own history, the histories of the sensors most correlated with it, and then, step
    by step, what the controls do and what arrives from upstream. A step sees nothing that is planned for a later one.
    """

    def __init__(self, settings: LinearSettings, graph: PlantGraph, upstream: Upstream) -> None:
        super().__init__()
        self.routes, self.half_life = min(settings.linear_routes, upstream.count), settings.half_life
        self.target_nodes, self.control_nodes = indices(graph.targets), indices(graph.controls)
        self.near = nn.Buffer(nearest_controls(graph, settings.controls), persistent=False)
        targets, controls = self.near.shape
        self.own_bins, self.bins = GeometricBins(upstream.lookback, 1.25, 6), GeometricBins(upstream.lookback, 1.5, 3)
        self.own_scale = Standardise(targets, self.own_bins.count - 1 + len(MEDIAN_SPANS))
        self.history_scale = Standardise(graph.nodes, self.bins.count)
        self.arrival_scale = Standardise(targets, graph.horizon, controls + self.routes)
        shown = min(graph.nodes, settings.linear_sensors + controls)
        self.shown = nn.Buffer(torch.zeros(targets, shown, dtype=torch.long))

        # Each feature's group for the penalty, and the first step that may use it.
        own, history, per_step = 1 + self.own_scale.gain.shape[1], shown * self.bins.count, controls + self.routes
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
        self.anchor, self.ratios = Anchor(graph.horizon, targets), Ratios(graph)
        self.weights = nn.Buffer(torch.zeros(targets, *self.allowed.shape))

    def raw_features(self, batch: GraphBatch, arrivals: Arrivals) -> list[Tensor]:
        """Differences between neighbouring bins, which stay small when a sensor drifts to a new level."""
        own_past, bins = batch.past.index_select(2, self.target_nodes), self.bins(batch.past)
        own = torch.cat([self.own_bins(own_past).diff(dim=-1), median_offsets(own_past)], dim=-1)
        history = torch.cat([bins.diff(dim=-1), bins[..., :4].mean(dim=-1, keepdim=True)], dim=-1)
        moves = batch.controls.diff(dim=1, prepend=batch.past[:, -1:, self.control_nodes])
        return [own, history, moves, arrivals[:, :, : self.routes].diff(dim=-1).mT, self.ratios(batch)[0]]

    def scaled(self, own: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        bins, medians = self.own_scale(own).tensor_split([-len(MEDIAN_SPANS)], dim=-1)
        bins = bins.clamp(-TUNING.own_limit, TUNING.own_limit)
        own = torch.cat([torch.ones_like(medians[..., :1]), bins, medians], dim=-1)
        return own, self.history_scale(history).clamp_(-TUNING.other_limit, TUNING.other_limit)

    def forward(self, batch: GraphBatch, arrivals: Arrivals) -> Float[Tensor, "batch horizon target"]:
        own, history, moves, routes, by_ratio = self.raw_features(batch, arrivals)
        start = self.ratios.or_else(by_ratio, self.anchor(own[..., -len(MEDIAN_SPANS) :]))
        own, history = self.scaled(own, history)
        arriving = self.arrival_scale(torch.cat([moves[..., self.near].transpose(1, 2), routes], dim=-1))
        features = torch.cat([own, history[:, self.shown].flatten(2), arriving.flatten(2)], dim=-1)
        return start + torch.einsum("btf,tfh->bht", features, self.weights)

    @torch.no_grad()
    def solve(self, examples: Examples, upstream: Upstream) -> None:
        examples = examples.thinned(TUNING.max_rows)
        own, history, moves, routes, by_ratio = examples.collect(
            lambda batch: self.raw_features(batch, upstream(batch)), upstream.lookback
        )
        changes, medians = examples.changes, own[..., -len(MEDIAN_SPANS) :]
        importance = recency(changes, self.half_life)
        self.anchor.fit(medians, changes, importance)
        labels = changes - self.ratios.or_else(by_ratio, self.anchor(medians))
        self.own_scale.fit(own)
        self.history_scale.fit(history)
        own, history = self.scaled(own, history)

        sizes, begun = labels.abs().nanmean(dim=0).nan_to_num(), {}
        labels /= sizes.clamp(min=1e-9)
        for target in sizes.any(dim=0).nonzero()[:, 0].tolist():
            rows = labels[..., target].isfinite().any(dim=1)
            problem = RobustRidge(labels[rows, :, target], importance[rows], self.allowed)
            alone = problem.solve(own[rows, target], own.new_ones(own.shape[-1]), rounds=3)
            begun[target] = rows, problem, alone
            labels[rows, :, target] -= alone.fitted
        wanted = torch.cat([self.target_nodes[:, None], self.control_nodes[self.near]], dim=1)
        self.shown.copy_(correlated_sensors(history[..., :-1], labels, wanted, self.shown.shape[1]))

        self.weights.zero_()
        penalty = torch.where(self.kind == 1, TUNING.arrival_penalty, 1.0).where(self.kind > 0, TUNING.own_penalty)

        def solve(target: int) -> None:
            rows, problem, alone = begun[target]
            arriving = torch.cat([moves[..., self.near[target]], routes[:, target]], dim=-1)
            self.arrival_scale.fit(arriving, target)
            parts = (own[:, target], history[:, self.shown[target]], self.arrival_scale(arriving, target))
            features = torch.cat([part.flatten(1) for part in parts], dim=1)[rows]
            weights = problem.solve_sparse(features, penalty, self.sensor, self.kind, alone)
            self.weights[target] = weights * sizes[:, target]

        run_on_cores(solve, begun, own.is_cuda)
