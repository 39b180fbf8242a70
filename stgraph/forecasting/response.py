"""How the targets answer the controls, told apart from how the operator answers the plant."""

from collections.abc import Callable
from dataclasses import replace

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.nn.bins import GeometricBins
from stgraph.nn.product import product
from stgraph.nn.standardise import Standardise

MAX_SENSORS = 48  # that the linear forecasts read, besides the controls of a section
FEATURE_LIMIT = 8  # in deviations
BEYOND_SEEN = 0.1  # as a share of the span of the settings in the training rows


class Response(nn.Module):
    """Step responses over twice the horizon, and linear forecasts of the operator's moves and of the plant without.

    Each of the plant's sections has its own features. All is in standard units.
    `stgraph.forecasting.identification` fills it in.
    """

    def __init__(self, graph: PlantGraph, sections: int = 1, widest: int = 0) -> None:
        """`widest` is the most controls in a section."""
        super().__init__()
        self.graph, self.reach = graph, 2 * graph.horizon
        self.lookback = max(graph.window, self.reach)
        targets, controls = len(graph.targets), len(graph.controls)
        shown = min(graph.nodes, widest + MAX_SENSORS)
        self.bins = GeometricBins(self.lookback, 1.35, 4)
        self.scale = Standardise(sections, shown * self.bins.count)
        self.shown = nn.Buffer(torch.zeros(sections, shown, dtype=torch.long))
        self.control_section = nn.Buffer(torch.zeros(controls, dtype=torch.long))
        self.target_section = nn.Buffer(torch.zeros(targets, dtype=torch.long))
        self.move_weights = nn.Buffer(torch.zeros(controls, shown * self.bins.count + 1, graph.horizon))
        self.drift_weights = nn.Buffer(torch.zeros(targets, shown * self.bins.count + 1, self.reach))
        self.linear_share = nn.Buffer(torch.zeros(targets))

        # After a step of one deviation in a control, and the standard error of that.
        self.steps = nn.Buffer(torch.zeros(self.reach, controls, targets))
        self.doubt = nn.Buffer(torch.zeros(self.reach, controls, targets))
        self.reacts = nn.Buffer(torch.zeros(controls, dtype=torch.bool))  # to readings, in the training rows
        self.seen = nn.Buffer(torch.zeros(3, controls))  # the lowest and highest setting, and the largest move

    @property
    def closed_loop(self) -> bool:
        return bool(self.reacts.any())

    def familiar(self, control: str) -> tuple[float, float]:
        """The settings in the training rows and a little beyond, in plant units."""
        low, high, _ = self._seen(control)
        centre, margin = self.graph.scaler.centre[self.graph.plant.position[control]], BEYOND_SEEN * (high - low)
        return float(centre + low - margin), float(centre + high + margin)

    def largest_move(self, control: str) -> float:
        return self._seen(control)[2]

    def _seen(self, control: str) -> list[float]:
        plant = self.graph.plant
        spread = float(self.graph.scaler.spread[plant.position[control]])
        return [each * spread for each in self.seen[:, plant.controls.index(control)].tolist()]

    def binned(self, batch: GraphBatch, nodes: Int[Tensor, " node"]) -> Float[Tensor, "batch feature"]:
        return self.bins(batch.past[:, -self.lookback :].index_select(2, nodes)).flatten(1)

    def scaled(self, binned: Tensor, section: int | slice = slice(None)) -> Tensor:
        return self.scale(binned, section).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)

    def _linear(self, batch: GraphBatch, section: Tensor, weights: Tensor) -> Float[Tensor, "batch step series"]:
        features = self.scaled(self.binned(batch, self.shown.flatten()).view(len(batch), len(self.shown), -1))
        return (features.transpose(0, 1)[section] @ weights[:, :-1] + weights[:, -1:]).permute(1, 2, 0)

    def drift(self, batch: GraphBatch) -> Float[Tensor, "batch reach target"]:
        """The targets' change from their last values if the controls are held."""
        return self._linear(batch, self.target_section, self.drift_weights)

    def effect(self, offsets: Float[Tensor, "batch step control"]) -> Float[Tensor, "batch reach target"]:
        """What comes of setting the controls this far from where they stand. Their last setting stays."""
        return superpose(offsets, self.steps)

    def doubt_of(self, offsets: Float[Tensor, "batch step control"]) -> Float[Tensor, "batch reach target"]:
        """The standard error of `effect`, if each control's response is off by a factor of its own."""
        each = [superpose(offsets[..., [n]], self.doubt[:, [n]]) for n in range(offsets.shape[-1])]
        return torch.stack(each).norm(dim=0)

    def steer(
        self, batch: GraphBatch, members: Callable[[GraphBatch], Tensor]
    ) -> Float[Tensor, "batch horizon target"]:
        """The targets' change under the batch's controls, given `members`, who forecast it from recorded ones.

        To them an unusual move is news of a disturbance. So they are shown the moves that the operator would make,
        which tell them nothing, and the step responses account for the plan's difference from those.
        One window may come with many plans.
        """
        horizon, present = self.graph.horizon, batch.past[:, -1:, self.graph.controls]
        usual = self._linear(batch, self.control_section, self.move_weights)
        held = members(replace(batch, controls=present + usual)) - self.effect(usual)[:, :horizon]
        held = held + self.linear_share * (self.drift(batch)[:, :horizon] - held)
        return held + self.effect(batch.controls - present)[:, :horizon]


def superpose(
    offsets: Float[Tensor, "batch step control"], steps: Float[Tensor, "reach control target"]
) -> Float[Tensor, "batch reach target"]:
    """Each move starts a step response of its own size."""
    moves = torch.cat([offsets[:, :1], offsets[:, 1:] - offsets[:, :-1]], dim=1)
    responses = shifted(steps, offsets.shape[1]).transpose(1, 2).flatten(2).flatten(0, 1)
    return product(moves.flatten(1), responses).unflatten(1, (len(steps), -1))


def shifted(steps: Tensor, moves: int) -> Tensor:
    """Step responses (reach, ...) as (move, reach, ...), each begun at the step of its move."""
    since = torch.arange(len(steps), device=steps.device) - torch.arange(moves, device=steps.device)[:, None]
    return torch.cat([torch.zeros_like(steps[:1]), steps])[(since + 1).clamp(min=0)]
