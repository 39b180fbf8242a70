"""The process model: a step-response model, as in dynamic matrix control (Cutler and Ramaker, 1980).

    change of the targets = free response + Σ move × step response since that move

It assumes that the plant is linear and time-invariant within the range that the controls have covered.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from stgraph.arrays import Table
from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.bins import GeometricBins
from stgraph.identification import screening
from stgraph.identification.operating_range import normal_from_moments
from stgraph.linear.standardise import Standardise

# These two are part of the saved format.
MAX_SENSORS = 48  # that the linear forecasts read, besides the controls of a section
FEATURE_LIMIT = 8  # in deviations
BEYOND_SEEN = 0.1  # as a share of the span of the settings in the training rows


class StepResponseModel(nn.Module):
    """Step responses over twice the horizon, and linear forecasts of the free response and of the operator's moves.

    Each of the plant's sections has its own features. All is in standard units. `step_responses.identify` fills it
    in, and its buffers are saved by their names.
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
        self.drift_weights = nn.Buffer(torch.zeros(targets, shown * self.bins.count + 1, self.reach))  # free response
        self.linear_share = nn.Buffer(torch.zeros(targets))  # of that in a forecast, beside the members'

        # The response to a step of one deviation in a control, and its standard error.
        self.steps = nn.Buffer(torch.zeros(self.reach, controls, targets))
        self.doubt = nn.Buffer(torch.zeros(self.reach, controls, targets))
        self.reacts = nn.Buffer(torch.zeros(controls, dtype=torch.bool))  # under feedback from readings, or from stops
        self.seen = nn.Buffer(torch.zeros(3, controls))  # the lowest and highest setting, and the largest move
        self.normal = nn.Buffer(torch.zeros(4, controls))  # the same in normal running, and the move over a horizon
        self.register_load_state_dict_pre_hook(_add_normal)

    @property
    def linear_plans(self) -> bool:
        """Whether a plan's effect comes from the step responses, and not from the members.

        They would take a move under feedback for news, and of many controls they read only some or shrink them all.
        """
        return bool(self.reacts.any()) or len(self.reacts) > screening.SETTINGS.fewest_controls

    def training_range(self, control: str) -> tuple[float, float]:
        """The settings in the training rows and a little beyond, in plant units."""
        low, high, _ = self._in_plant_units(self.seen, control)
        return low - BEYOND_SEEN * (high - low), high + BEYOND_SEEN * (high - low)

    def largest_move(self, control: str) -> float:
        return self._in_plant_units(self.seen, control)[2]

    def normal_running(self, control: str) -> list[float]:
        """The lowest and highest setting, and the largest move in one step and over one horizon, in plant units."""
        return self._in_plant_units(self.normal, control)

    def _in_plant_units(self, table: Tensor, control: str) -> list[float]:
        plant, scaler = self.graph.plant, self.graph.scaler
        values = table[:, plant.controls.index(control)].cpu().double().numpy() * scaler.spread[plant.position[control]]
        values[:2] += scaler.centre[plant.position[control]]
        return list(map(float, values))

    def binned(self, batch: GraphBatch, nodes: Int[Tensor, " node"]) -> Float[Tensor, "batch feature"]:
        return self.bins(batch.past[:, -self.lookback :].index_select(2, nodes)).flatten(1)

    def scaled(self, binned: Tensor, section: int | slice = slice(None)) -> Tensor:
        return self.scale(binned, section).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)

    def _linear(self, batch: GraphBatch, section: Tensor, weights: Tensor) -> Float[Tensor, "batch step series"]:
        features = self.scaled(self.binned(batch, self.shown.flatten()).view(len(batch), len(self.shown), -1))
        return (features.transpose(0, 1)[section] @ weights[:, :-1] + weights[:, -1:]).permute(1, 2, 0)

    def free_response(self, batch: GraphBatch) -> Float[Tensor, "batch reach target"]:
        """The targets' change from their last values if the controls are held."""
        return self._linear(batch, self.target_section, self.drift_weights)

    def offsets(self, plans: Table, present: Float[Tensor, " control"]) -> Float[Tensor, "plan step control"]:
        """For plans in plant units, in which NaN holds a control."""
        return (present.new_tensor(self.graph.scaler.standardise(plans, self.graph.controls)) - present).nan_to_num()

    def forced_response(self, offsets: Float[Tensor, "batch step control"]) -> Float[Tensor, "batch reach target"]:
        """The targets' response to setting the controls this far from where they stand. The last setting stays."""
        return superpose(offsets, self.steps)

    def standard_error(self, offsets: Float[Tensor, "batch step control"]) -> Float[Tensor, "batch reach target"]:
        """The standard error of `forced_response`, if each control's response is off by a factor of its own."""
        each = [superpose(offsets[..., [n]], self.doubt[:, [n]]) for n in range(offsets.shape[-1])]
        return torch.stack(each).norm(dim=0)

    def forecast_plan(
        self, batch: GraphBatch, members: Callable[[GraphBatch], Tensor]
    ) -> Float[Tensor, "batch horizon target"]:
        """The targets' change under the batch's controls, given `members`, who forecast it from recorded ones.

        To them an unusual move is news of a disturbance. So they are shown the moves that the operator would make,
        which tell them nothing, and the step responses account for the plan's difference from those.
        One window may come with many plans.
        """
        horizon, present = self.graph.horizon, batch.past[:, -1:, self.graph.controls]
        usual = self._linear(batch, self.control_section, self.move_weights)
        held = members(replace(batch, controls=present + usual)) - self.forced_response(usual)[:, :horizon]
        held = held + self.linear_share * (self.free_response(batch)[:, :horizon] - held)
        return held + self.forced_response(batch.controls - present)[:, :horizon]


def _add_normal(model: StepResponseModel, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    state.setdefault(f"{prefix}normal", normal_from_moments(model.graph, state[f"{prefix}seen"]))


def superpose(
    offsets: Float[Tensor, "batch step control"], steps: Float[Tensor, "reach control target"]
) -> Float[Tensor, "batch reach target"]:
    """Each move starts a step response of its own size."""
    moves = torch.cat([offsets[:, :1], offsets[:, 1:] - offsets[:, :-1]], dim=1)
    responses = shifted(steps, offsets.shape[1]).transpose(1, 2).flatten(2).flatten(0, 1)
    return (moves.flatten(1) @ responses).unflatten(1, (len(steps), -1))


def shifted(steps: Tensor, moves: int) -> Tensor:
    """Step responses (reach, ...) as (move, reach, ...), each begun at the step of its move."""
    since = torch.arange(len(steps), device=steps.device) - torch.arange(moves, device=steps.device)[:, None]
    return torch.cat([torch.zeros_like(steps[:1]), steps])[(since + 1).clamp(min=0)]
