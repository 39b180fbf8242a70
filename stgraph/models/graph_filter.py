"""One step of a graph autoregression, and its roll-out over the horizon."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neighbourhoods import Neighbourhoods
from stgraph.models.upstream import MAX_LAG, Transport
from stgraph.nn.delay import interpolate
from stgraph.nn.kernels import eager, eager_cpu
from stgraph.nn.kernels.delay import interpolate_shared

# Where a source is read, in rows after the material left it. Those after 0 allow for a lag that is declared too long,
# and for what reaches all sensors at once. The last is the level, and the others give the moves between them.
EDGE_TAPS = (MAX_LAG, 6, 4, 3, 2, 1, 0, -1, -2, -3, -4, -6, -9, -14, 0)
OWN_TAPS = (0, -1, -2, -3, -4, -5, -6, -7, -9, -12, -16, -21, -28, -36, 0)
TAPS = len(EDGE_TAPS) - 1


@dataclass(frozen=True)
class GraphFilterSettings:
    span: int = 4  # rows over which a move is measured; over fewer it is mostly noise
    half_life: int = 24  # rows, of the recent moves' weight
    prior_rows: float = 2  # what the usual size of a move counts for beside them, on a short history
    floor: float = 0.05  # of the usual size, for a sensor that rests
    level: float = 0.2  # a level is about five times a move, and should be penalised alike
    bend: float = 7  # in moves; where they come in bursts, the large ones are passed on less than in proportion
    limit: float = 10  # in moves; keeps a spike from swamping the sensors downstream


FILTER = GraphFilterSettings()

Weights = Float[Tensor, "#batch node relation tap"]


class Signals(NamedTuple):
    """Windows with each sensor's level taken out, in units of its moves."""

    timeline: Float[Tensor, "batch time node"]
    unit: Float[Tensor, "batch 1 node"]
    departures: Float[Tensor, "#batch edge step"]


def window_level(batch: GraphBatch) -> Float[Tensor, "batch 1 node"]:
    """The mean of the readings. The last value counts once more, in case there are none."""
    known = _as_numbers(batch)
    return ((batch.past * known).sum(dim=1, keepdim=True) + batch.past[:, -1:]) / (known.sum(dim=1, keepdim=True) + 1)


def _as_numbers(batch: GraphBatch) -> Float[Tensor, "batch time node"]:
    """The mask. torch converts bytes several times faster than booleans."""
    return (batch.mask.view(torch.uint8) if eager() else batch.mask).to(batch.past)


class GraphFilter(nn.Module):
    """xᵢ(t+1) = xᵢ(t) + Σ over edges j → i of wᵀ taps of xⱼ around t + 1 - lag. The cost is linear in the edges."""

    def __init__(self, graph: PlantGraph, layout: Neighbourhoods) -> None:
        super().__init__()
        routes, targets, relations, shares = zip(*layout.edges, strict=True)
        self.horizon, self.nodes, self.relations = graph.horizon, graph.nodes, 1 + max(relations)
        self.transport = Transport(graph, list(routes), 1 - min(OWN_TAPS), margin=1 - min(EDGE_TAPS))
        self.targets = nn.Buffer(torch.tensor(targets))
        self.places = nn.Buffer(self.targets * self.relations + torch.tensor(relations))  # among all nodes' relations
        self.shares = nn.Buffer(torch.tensor(shares))
        taps = torch.tensor([EDGE_TAPS if relation else OWN_TAPS for relation in relations]).float()
        self.taps = nn.Buffer(taps.T.contiguous(), persistent=False)
        self.planned = nn.Buffer(torch.isin(torch.arange(graph.nodes), self.transport.controls), persistent=False)
        self.usual: Tensor = nn.Buffer(torch.ones(graph.nodes))
        self.locality: Tensor = nn.Buffer(torch.zeros(()))  # how far the unit follows the recent moves, from 0 to 1

    def signals(self, batch: GraphBatch, least_locality: Float[Tensor, "batch 1"] | None = None) -> Signals:
        """So that a forecast does not depend on the levels at which a machine runs."""
        past, known, level = batch.past, _as_numbers(batch), window_level(batch)
        moves = (past[:, FILTER.span :] - past[:, : -FILTER.span]).abs() / self.usual
        age = torch.arange(moves.shape[1] - 1, -1, -1, device=past.device, dtype=past.dtype)[:, None]
        weight = known[:, : -FILTER.span] * 0.5 ** (age / FILTER.half_life)
        recent = ((moves * weight).sum(dim=1) + FILTER.prior_rows) / (weight.sum(dim=1) + FILTER.prior_rows)
        locality = self.locality if least_locality is None else self.locality.maximum(least_locality)
        unit = (self.usual * (recent + FILTER.floor) ** (locality * ~self.planned))[:, None]
        timeline = self.transport.timeline(batch)
        return Signals((timeline - level) / unit, unit, self.transport.departures(timeline))

    def read(
        self, series: Float[Tensor, "batch time node"], at: Float[Tensor, "#batch step edge"]
    ) -> Float[Tensor, "step edge batch"]:
        """Each edge's source at those rows."""
        if len(at) == 1 and eager_cpu(series) and not series.requires_grad:
            return interpolate_shared(series, self.transport.sources, at[0].contiguous())
        return interpolate(series, self.transport.sources, at.mT).permute(2, 1, 0).contiguous()

    def messages(
        self, series: Float[Tensor, "batch time node"], departure: Float[Tensor, "#batch edge"]
    ) -> Float[Tensor, "tap edge batch"]:
        """`series` ends with the row that is being forecast: the controls as planned, and the other sensors held."""
        read = self.read(series, departure[:, None] + self.taps)
        taps = read[:-1] - read[1:]
        taps[-1] = FILTER.level * read[-1]
        if not eager_cpu(taps) or self.locality:
            taps = taps / (taps.abs() * (self.locality / FILTER.bend)).add_(1)
        return taps.clamp_(-FILTER.limit, FILTER.limit)

    def first_messages(self, signals: Signals) -> Float[Tensor, "batch edge tap"]:
        known = signals.timeline[:, : self.transport.lookback + 1]
        return self.messages(known, signals.departures[..., 1]).permute(2, 1, 0)

    def regressors(self, signals: Signals) -> Float[Tensor, "batch node feature"]:
        """What the first step is linear in."""
        messages = self.first_messages(signals).contiguous() * self.shares[:, None]
        table = messages.new_zeros(len(messages), self.nodes * self.relations, TAPS)
        return table.index_add_(1, self.places, messages).view(len(messages), self.nodes, -1)

    def forward(self, signals: Signals, weights: Weights) -> Float[Tensor, "batch horizon node"]:
        """Every sensor's change from the origin, in standard units."""
        by_edge = (weights.flatten(1, 2)[:, self.places] * self.shares[:, None]).permute(2, 1, 0).contiguous()
        # A copy with the batch last in memory, as `interpolate_shared` reads it.
        series = signals.timeline.movedim(0, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 0)
        targets = self.targets[:, None].expand(-1, len(series))
        for step in range(self.horizon):
            now = self.transport.lookback + step
            row = series[:, now].where(self.planned, series[:, now - 1])
            series = _with_row(series, now, row)
            messages = self.messages(series[:, : now + 1], signals.departures[..., step + 1])
            series = _with_row(series, now, row.T.scatter_add(0, targets, messages.mul_(by_edge).sum(dim=0)).T)
        return (series[:, -self.horizon :] - series[:, -self.horizon - 1, None]) * signals.unit


def _with_row(series: Tensor, place: int, row: Float[Tensor, "batch node"]) -> Float[Tensor, "batch time node"]:
    """Written over the old row, unless gradients or an exported graph need that kept."""
    if not eager() or row.requires_grad:
        return torch.cat([series[:, :place], row[:, None], series[:, place + 1 :]], dim=1)
    series[:, place] = row
    return series
