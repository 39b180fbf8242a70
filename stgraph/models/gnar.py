"""Generalised network autoregression (Knight, Leeming, Nason and Nunes, 2020), with transport delays.

Every sensor's next reading is linear in its own past and in what arrives along its edges. Alike sensors share these
weights, so a chain of 27 zones learns from 27 times its rows. The forecast repeats that step over the horizon.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.windows import Examples
from stgraph.models.gnar_fit import EXCLUDED, GraphRegression, PerNode
from stgraph.models.graph_filter import TAPS, GraphFilter, window_level
from stgraph.models.model import Model
from stgraph.models.neighbourhoods import neighbourhoods
from stgraph.models.novelty import Novelty


@dataclass(frozen=True)
class NoiseModel:
    locality: float  # how far a sensor's unit follows its recent moves
    threshold: float  # in that unit: a row with a larger move counts for less


@dataclass(frozen=True)
class GNARChoices:
    """What cross-validation chooses from."""

    bursts: NoiseModel = NoiseModel(0.7, 0.6)
    steady: NoiseModel = NoiseModel(0.0, 3.0)
    own_penalties: tuple[float, ...] = (300, 10_000, 30)  # on a sensor's departure from its kind's weights
    clear_win: float = 0.05  # of the error; held-out errors are themselves uncertain by half of that
    least_gain: float = 0.03  # of the error, for shared edges to count as a help


CHOICES = GNARChoices()


class GNAR(Model):
    uses_graph = True

    @dataclass(frozen=True)
    class Settings:
        hops: PositiveInt = 6  # back along a chain of alike sensors
        min_lookback: PositiveInt = 128  # over which a sensor's level is measured

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        layout = neighbourhoods(graph, settings.hops)
        self.layer, self.novelty = GraphFilter(graph, layout), Novelty(layout.repeated)
        self.lookback = max(settings.min_lookback, graph.window, self.layer.transport.lookback)
        self.kind, self.shared = nn.Buffer(torch.tensor(layout.kind)), nn.Buffer(torch.tensor(layout.shared))
        repeated = torch.tensor([node for group in layout.repeated for node in group], dtype=torch.long)
        self.repeated = nn.Buffer(torch.isin(torch.arange(graph.nodes), repeated), persistent=False)
        self.threshold, self.own_penalty = nn.Buffer(torch.ones(())), nn.Buffer(torch.ones(graph.nodes))
        self.helped: Tensor = nn.Buffer(torch.zeros(len(graph.targets), dtype=torch.bool))  # by shared edges
        self.weights: Tensor = nn.Buffer(torch.zeros(graph.nodes, self.layer.relations, TAPS))
        self.kind_weights: Tensor = nn.Buffer(torch.zeros_like(self.weights))  # for another machine

    @staticmethod
    def shares_on(graph: PlantGraph) -> bool:
        """Whether a target is one of several alike sensors with alike edges."""
        repeated = neighbourhoods(graph, hops=1).repeated
        return not set(graph.targets).isdisjoint(node for group in repeated for node in group)

    def unfamiliar(self, batch: GraphBatch) -> Float[Tensor, " batch"]:
        """From 0 on the machine that it learned from to 1 on another."""
        return self.novelty(window_level(batch.recent(self.lookback))[:, 0])

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        """On another machine, neither a sensor's usual move nor what set it apart from its kind need hold."""
        away = self.unfamiliar(batch)[:, None]
        signals = self.layer.signals(batch, away * CHOICES.bursts.locality)
        change = self.layer(signals, self.weights + away[..., None, None] * (self.kind_weights - self.weights))
        return self.last(batch) + change[..., self.target_nodes]

    def adjacency(self, batch: GraphBatch) -> dict[str, Float[Tensor, "source target"]]:
        """Each edge's share in what reaches a sensor from others over one step, by the messages' deviations."""
        layer = self.layer
        by_edge = self.weights.flatten(0, 1)[layer.places] * layer.shares[:, None]
        size = (layer.first_messages(layer.signals(batch)) * by_edge).sum(dim=-1).std(dim=0, correction=0)
        matrix = size.new_zeros(self.graph.nodes, self.graph.nodes)
        matrix.index_put_((layer.transport.sources, layer.targets), size, accumulate=True).fill_diagonal_(0)
        return {"messages": matrix / matrix.sum(dim=0).clamp(min=1e-9)}

    @torch.no_grad()
    def solve(self, training: Examples, validation: Examples | None) -> None:
        regression = GraphRegression(self.layer, self.kind, self.shared, training, self.lookback)
        if validation:
            self.layer.usual = regression.usual_moves()
        gram = (self._choose(regression) if validation else regression.grams(float(self.threshold))).sum(dim=0)
        self.weights = regression.solve(gram, self.own_penalty)
        pooled = regression.solve(gram, torch.full_like(self.own_penalty, EXCLUDED), links=False)
        self.kind_weights = pooled.where(self.repeated[:, None, None], self.weights)
        self.novelty.fit(training.thinned(500).collect(lambda batch: [window_level(batch)[:, 0]], self.lookback)[0])

    def _choose(self, regression: GraphRegression) -> Tensor:
        """The noise model, then how far each kind shares, then whether its shared edges help. Gives the Grams."""
        penalties = self.own_penalty.new_tensor(CHOICES.own_penalties)[:, None].expand(-1, self.graph.nodes)
        first, grams = self._choose_noise(regression, penalties[0])
        errors = [first, *(regression.held_out_errors(grams, penalty) for penalty in penalties[1:])]
        least, best = torch.stack([self._by_kind(each) for each in errors]).min(dim=0)
        self.own_penalty.copy_(penalties[best, 0])
        without = self._by_kind(regression.held_out_errors(grams, self.own_penalty, edges=False))
        self.helped = (self.repeated & (least < (1 - CHOICES.least_gain) * without.clamp(max=1)))[self.target_nodes]
        return grams

    def _choose_noise(self, regression: GraphRegression, penalty: PerNode) -> tuple[PerNode, Tensor]:
        """Bursts are tried where recent moves foretell the size of the next. The steady model must then win clearly."""
        tried = {}
        for noise in (CHOICES.steady, CHOICES.bursts):
            self.layer.locality.fill_(noise.locality)
            tried[noise] = regression.surprise()
        if tried[CHOICES.bursts] > tried[CHOICES.steady]:
            del tried[CHOICES.bursts]
        fits = {}
        for noise in tried:
            self.layer.locality.fill_(noise.locality)
            grams = regression.grams(noise.threshold)
            fits[noise] = regression.held_out_errors(grams, penalty), grams
        handicap = {CHOICES.steady: 1, CHOICES.bursts: 1 - CHOICES.clear_win}
        best = min(fits, key=lambda noise: handicap[noise] * float(fits[noise][0][self.target_nodes].mean()))
        self.layer.locality.fill_(best.locality)
        self.threshold.fill_(best.threshold)
        return fits[best]

    def _by_kind(self, errors: PerNode) -> PerNode:
        """For each sensor the mean over the targets of its kind or, if there are none, over the whole kind."""
        kind, weight = self.kind.cpu(), torch.full((len(errors),), 1e-6).index_fill_(0, self.target_nodes.cpu(), 1)
        return (kind.bincount(weight * errors.cpu()) / kind.bincount(weight))[kind].to(errors)
