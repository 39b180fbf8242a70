"""LagNet: each target reads its upstream sensors and the planned controls at the moment that will reach it.

A linear path solved in closed form and a small network forecast the change from the last value independently, since
their errors then differ and partly cancel. Validation rows decide each one's share, target by target.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from jaxtyping import Float
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.windows import Examples
from stgraph.models.lagnet_linear import LinearPath
from stgraph.models.model import Model
from stgraph.models.upstream import Upstream
from stgraph.nn.bins import MEDIAN_SPANS, GeometricBins, median_offsets
from stgraph.nn.stacking import stack_weights
from stgraph.nn.standardise import Standardise

Share = Annotated[float, Field(ge=0, lt=1)]
LAG_UNIT = 5.0  # steps per unit of the learned shift, so that a lag can travel within the training budget


class LagNet(Model):
    @dataclass(frozen=True)
    class Settings:
        delays: bool = True  # false reads every source as it is now
        min_lookback: Annotated[int, Field(ge=2)] = 64
        routes: PositiveInt = 8  # into each target, besides the controls
        width: PositiveInt = 32
        context_width: PositiveInt = 128
        dropout: Share = 0.15
        context_dropout: Share = 0.3  # how often a training window loses the plant-wide context
        level_noise: float = 0.0
        linear_sensors: PositiveInt = 10
        linear_routes: NonNegativeInt = 3
        half_life: PositiveFloat = 1.0  # of a row's weight in the linear path, as a share of the record

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.upstream = Upstream(graph, settings.routes, settings.min_lookback, settings.delays)
        self.lookback = self.upstream.lookback
        self.linear = LinearPath(
            graph, self.upstream, settings.linear_sensors, settings.linear_routes, settings.half_life
        )
        self.network = Network(settings, graph, self.upstream)
        self.shift = nn.Parameter(torch.zeros_like(self.upstream.lags), requires_grad=settings.delays)
        self.network_share = nn.Buffer(torch.full((len(graph.targets),), 0.5))

    @property
    def lags(self) -> Float[Tensor, " edge"]:
        """In steps. The linear path keeps the starting lags, for which it was solved."""
        return (self.upstream.lags + LAG_UNIT * self.shift).abs() if self.settings.delays else self.upstream.lags

    def paths(self, batch: GraphBatch) -> Float[Tensor, "2 batch horizon target"]:
        return torch.stack(
            [self.linear(batch, self.upstream(batch)), self.network(batch, self.upstream(batch, self.lags))]
        )

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        if self.training:
            return self.last(batch) + self.network(batch, self.upstream(batch, self.lags))
        linear, network = self.paths(batch)
        return self.last(batch) + linear + self.network_share * (network - linear)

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
        changes = torch.cat([self.paths(batch) for batch in validation.batches(self.lookback)], dim=1)
        errors = changes - (validation.labels - validation.last)
        self.network_share = stack_weights(errors, tolerance=0.01, pooling=0.5)[1]


class Network(nn.Module):
    """Per target and step: its own history, the plant-wide context and the arriving signals, through one hidden layer.

    The forecast starts from a learned choice among the last value and recent medians, which rides out spikes.
    """

    def __init__(self, settings: LagNet.Settings, graph: PlantGraph, upstream: Upstream) -> None:
        super().__init__()
        self.settings, self.graph = settings, graph
        targets, horizon, width = len(graph.targets), graph.horizon, settings.width
        self.bins = GeometricBins(upstream.lookback, 1.6, 2)
        self.history_scale = Standardise(graph.nodes, self.bins.count)
        self.arrival_size = nn.Buffer(torch.ones(targets, upstream.count, 1))
        self.change_size = nn.Buffer(torch.ones(horizon, targets))

        self.shape = nn.Sequential(
            nn.Linear(self.bins.count + len(MEDIAN_SPANS) + 1, width), nn.GELU(), nn.Linear(width, width)
        )
        self.own = _weights(targets, self.bins.count, width)
        self.context = nn.Sequential(
            nn.Linear(graph.nodes * self.bins.count, settings.context_width),
            nn.GELU(),
            nn.Dropout(settings.dropout),
            nn.Linear(settings.context_width, targets * width),
        )
        self.mix = _weights(targets, width, width)
        self.anchor = nn.Linear(width, len(MEDIAN_SPANS) + 1)
        self.anchor_by_step = nn.Parameter(torch.zeros(horizon, len(MEDIAN_SPANS) + 1))
        self.step = nn.Parameter(torch.randn(horizon, width) / 2)
        self.inertia = nn.Buffer(_step_responses(horizon), persistent=False)
        arriving = upstream.count * (len(self.inertia) + 1)
        self.arrive, self.direct = _weights(targets, arriving, width), _weights(targets, arriving, 1, gain=0.01)
        self.head, self.head_by_step = (
            _weights(targets, 1, width, gain=0.01),
            _weights(targets, horizon, width, gain=0.01),
        )

    def history(self, batch: GraphBatch) -> Float[Tensor, "batch node bin"]:
        bins = self.bins(batch.past)
        return torch.cat([bins[..., :1], bins[..., 1:] - bins[..., :1]], dim=-1)

    def fit_scales(self, examples: Examples, upstream: Upstream) -> None:
        batch = examples.batch(upstream.lookback)
        self.history_scale.fit(self.history(batch))
        arrivals = upstream(batch)
        size = (arrivals - arrivals[..., :1]).square().mean(dim=(0, 3)).sqrt()
        self.arrival_size = size.clamp(min=0.1)[..., None]
        self.change_size = (examples.labels - examples.last).abs().nanmean(dim=0).nan_to_num().clamp(min=1e-4)

    def forward(
        self, batch: GraphBatch, arrivals: Float[Tensor, "batch target route step"]
    ) -> Float[Tensor, "batch horizon target"]:
        targets, history = self.graph.targets, self.history(batch)
        own_past, scaled = batch.past[..., targets], _soften(self.history_scale(history))
        medians = median_offsets(own_past)
        if self.training and self.settings.level_noise:
            scaled[..., 0] += self.settings.level_noise * torch.randn_like(scaled[..., 0])

        # In units of its present restlessness a history looks alike on every target, so they share these weights.
        usual = self.change_size.mean(dim=0)
        restless = (own_past[:, -24:].diff(dim=1).abs().mean(dim=1) + usual / 8)[..., None]
        outline = _soften(torch.cat([history[:, targets, 1:], medians], dim=-1) / restless)
        shape = self.shape(
            torch.cat([outline, (restless / usual[:, None]).log(), batch.age[:, targets, None].log1p()], -1)
        )

        context = self.context(self._drop(scaled, 0.1, dims=2).flatten(1)).unflatten(1, (len(targets), -1))
        context = self._drop(context, self.settings.context_dropout, dims=1)
        state = (shape + context).transpose(0, 1) + scaled[:, targets].transpose(0, 1) @ self.own
        state = state + F.gelu(state) @ self.mix

        moves = (arrivals[..., 1:] - arrivals[..., :1]) / self.arrival_size
        felt = torch.einsum("btrs,ish->tbhri", moves, self.inertia)
        if self.training and self.settings.level_noise:
            arrivals = arrivals + self.settings.level_noise * torch.randn_like(arrivals[..., :1])
        level = _soften(arrivals[..., 1:]).permute(1, 0, 3, 2)[..., None]
        arriving = torch.cat([felt, level], dim=-1).flatten(3).flatten(1, 2)
        hidden = state[:, :, None] + self.step + (_soften(arriving) @ self.arrive).unflatten(1, (len(batch), -1))
        change = (F.gelu(hidden) * (self.head + self.head_by_step)[:, None]).sum(dim=-1)
        change = change + (arriving @ self.direct).view_as(change)

        choice = (self.anchor(shape)[:, None] + self.anchor_by_step[:, None]).mT.softmax(dim=2)
        anchor = (choice[:, :, 1:] * medians.mT[:, None]).sum(dim=2)
        return anchor + change.permute(1, 2, 0) * self.change_size

    def _drop(self, values: Tensor, share: float, dims: int) -> Tensor:
        """Dropout of whole slices: one draw for each index of the first `dims` axes."""
        keep = values.new_ones(*values.shape[:dims], *[1] * (values.ndim - dims))
        return values * F.dropout(keep, share, self.training)


def _weights(targets: int, inputs: int, outputs: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(targets, inputs, outputs) * gain / inputs**0.5)


def _soften(values: Tensor) -> Tensor:
    """Nearly linear for usual values and bounded for wild ones, so that a new regime cannot derail the network."""
    return values / (1 + values.abs() / 4)


def _step_responses(horizon: int) -> Float[Tensor, "inertia arrival step"]:
    """What is felt at each step of what arrived up to it: at once, and through first-order lags."""
    since = torch.arange(horizon) - torch.arange(horizon)[:, None]
    kept = torch.tensor([0.0, 0.5, 0.85])[:, None, None]
    return (1 - kept) * kept ** since.clamp(min=0) * (since >= 0)
