"""How the targets answer the controls, told apart from how the operator answers the plant."""

from collections.abc import Callable
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.nn.bins import GeometricBins
from stgraph.nn.standardise import Standardise

MAX_SENSORS = 48  # that the linear forecasts read, besides the controls
FEATURE_LIMIT = 8  # in deviations
BEYOND_SEEN = 0.1  # as a share of the span of the settings in the training rows


class Response(nn.Module):
    """Step responses over twice the horizon, and linear forecasts of the operator's moves and of the plant without.

    All is in standard units. `stgraph.forecasting.identification` fills it in.
    """

    def __init__(self, graph: PlantGraph) -> None:
        super().__init__()
        self.graph, self.reach = graph, 2 * graph.horizon
        self.lookback = max(graph.window, self.reach)
        targets, controls = len(graph.targets), len(graph.controls)
        shown = min(graph.nodes, controls + MAX_SENSORS)
        self.bins = GeometricBins(self.lookback, 1.35, 4)
        self.scale = Standardise(shown * self.bins.count)
        self.shown = nn.Buffer(torch.arange(shown))
        self.move_weights = nn.Buffer(torch.zeros(shown * self.bins.count + 1, graph.horizon, controls))
        self.drift_weights = nn.Buffer(torch.zeros(shown * self.bins.count + 1, self.reach, targets))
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

    def features(self, batch: GraphBatch) -> Float[Tensor, "batch feature"]:
        scaled = self.scale(self.bins(batch.past[:, -self.lookback :, self.shown]).flatten(1))
        return torch.cat([scaled.clamp(-FEATURE_LIMIT, FEATURE_LIMIT), torch.ones_like(scaled[:, :1])], dim=1)

    def drift(self, batch: GraphBatch) -> Float[Tensor, "batch reach target"]:
        """The targets' change from their last values if the controls are held."""
        return torch.tensordot(self.features(batch), self.drift_weights, dims=1)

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
        usual = torch.tensordot(self.features(batch), self.move_weights, dims=1)
        held = members(replace(batch, controls=present + usual)) - self.effect(usual)[:, :horizon]
        held = held + self.linear_share * (self.drift(batch)[:, :horizon] - held)
        return held + self.effect(batch.controls - present)[:, :horizon]


def superpose(
    offsets: Float[Tensor, "batch step control"], steps: Float[Tensor, "reach control target"]
) -> Float[Tensor, "batch reach target"]:
    """Each move starts a step response of its own size."""
    moves = torch.cat([offsets[:, :1], offsets[:, 1:] - offsets[:, :-1]], dim=1)
    return torch.einsum("bmc,mrct->brt", moves, shifted(steps, offsets.shape[1]))


def shifted(steps: Tensor, moves: int) -> Tensor:
    """Step responses (reach, ...) as (move, reach, ...), each begun at the step of its move."""
    since = torch.arange(len(steps), device=steps.device) - torch.arange(moves, device=steps.device)[:, None]
    return torch.cat([torch.zeros_like(steps[:1]), steps])[(since + 1).clamp(min=0)]
