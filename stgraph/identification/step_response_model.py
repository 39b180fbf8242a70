"""What a plan does: a step-response model, as in dynamic matrix control (Cutler and Ramaker, 1980).

    change of the targets = free response + Σ move × step response since that move

The step responses are the process model's, over the steps that a forecast needs.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from stgraph.arrays import Table
from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.bins import GeometricBins
from stgraph.identification import screening
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import NOT_IDENTIFIED
from stgraph.identification.state_steps import StateSteps
from stgraph.linear.standardise import Standardise

# These two are part of the saved format.
MAX_SENSORS = 48  # that the linear forecasts read, besides the controls of a section
FEATURE_LIMIT = 8  # in deviations
# The size of an effect of which nothing is known, in standard units. Feedback keeps its target's deviation small.
UNKNOWN, UNKNOWN_IF_HELD = 1.0, 2.5
BEYOND_SEEN = 0.1  # as a share of the span of the settings in the training rows


class StepResponseModel(nn.Module):
    """Step responses over twice the horizon, and linear forecasts of the free response and of the operator's moves.

    Each of the plant's sections has its own features. All is in standard units. `fit_what_if` fills it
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
        self.seen = nn.Buffer(torch.zeros(3, controls))  # the lowest and highest setting, and the largest move
        self.normal = nn.Buffer(torch.zeros(4, controls))  # the same in normal running, and the move over a horizon
        # For each gain that varies: its control, target and sensor; that sensor's three readings; the factors there.
        self.scheduled = nn.Buffer(torch.zeros(0, 3, dtype=torch.long))
        self.schedules = nn.Buffer(torch.zeros(0, 2, 3))
        self.loops = nn.Buffer(torch.zeros(controls, controls))  # (setpoint, output), where both are controls
        # If not, holding the controls is no news to the members, and their forecast is the free response.
        self.steered = nn.Buffer(torch.tensor(True))
        self.left_to_members = nn.Buffer(torch.tensor(False))  # the effect of a plan, in some older saved models
        self.by_state: StateSteps | None = None
        scaled = [node not in graph.scaler.encoding.codes for node in graph.controls]
        self.on_a_scale = nn.Buffer(torch.tensor(scaled, dtype=torch.bool), persistent=False)

    def take_states(self, process_model: ProcessModel | None) -> Self:
        if process_model and process_model.by_state:
            self.by_state = StateSteps(self.graph, process_model.by_state, self.reach, UNKNOWN)
        return self

    def take_responses(self, process_model: ProcessModel) -> None:
        plant, scaler = self.graph.plant, self.graph.scaler
        tables, scheduled, schedules = np.zeros((2, *self.steps.shape)), [], []
        least, loops = np.zeros(self.steps.shape[1:]), {(each.control, each.sensor) for each in process_model.feedback}
        for control, target in np.ndindex(*self.steps.shape[1:]):
            response = process_model.response(plant.controls[control], plant.targets[target])
            if not plant.horizons[response.target] or (response.source, response.target) in process_model.states:
                continue
            tables[:, :, control, target] = response.curve(self.reach), response.standard_error(self.reach)
            if response.status == NOT_IDENTIFIED and response.source not in plant.derived:
                held = (response.source, response.target) in loops
                least[control, target] = UNKNOWN_IF_HELD if held else UNKNOWN * (not response.errors)
            if response.varies_with and scaler.spread[sensor := plant.position[response.varies_with]]:
                readings, gains = np.transpose(response.local_gains)
                scheduled.append((control, target, sensor))
                schedules.append(((readings - scaler.centre[sensor]) / scaler.spread[sensor], gains / response.gain))
        spreads = scaler.spread[self.graph.targets]
        tables *= scaler.spread[self.graph.controls, None] / np.where(spreads > 0, spreads, np.inf)
        tables[1] = np.maximum(tables[1], least)
        self.steps[:], self.doubt[:] = torch.tensor(tables)
        self.scheduled = nn.Buffer(torch.tensor(scheduled, dtype=torch.long).view(-1, 3))
        self.schedules = nn.Buffer(torch.tensor(np.array(schedules), dtype=torch.float).view(-1, 2, 3))
        # Of many controls, the members read only some or shrink them all.
        self.steered.fill_(bool(process_model.feedback) or len(plant.controls) > screening.SETTINGS.fewest_controls)
        for loop in process_model.feedback:
            if loop.setpoint in plant.controls:
                self.loops[plant.controls.index(loop.setpoint), plant.controls.index(loop.control)] = 1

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

    def forced_response(
        self,
        offsets: Float[Tensor, "batch step control"],
        past: Float[Tensor, "#batch row node"] | None = None,
        targets: list[int] | slice = slice(None),
        known: Float[Tensor, "#batch step known"] | None = None,
    ) -> Float[Tensor, "batch reach target"]:
        """The targets' response to setting the controls this far from where they stand. The last setting stays.

        Given the `past`, gains follow the operating point and the categories, and a switch of one has its effect.
        Where a setpoint moves, its loop's output only obeys it.
        """
        offsets = offsets * (offsets.abs().amax(dim=1, keepdim=True) @ self.loops == 0)
        response = superpose(moves_of(offsets), self.steps[..., targets])
        if past is not None and self.by_state:
            response = response + superpose(
                moves_of(self.by_state(offsets, past, known)), self.by_state.steps[..., targets]
            )
        if past is None or not len(self.scheduled):
            return response
        control, target, _ = self.scheduled.T
        steps = self.steps[:, control, target, None] * torch.eye(self.steps.shape[2]).to(past)[target][:, targets]
        return response + superpose(moves_of(offsets)[..., control] * (self._gain_factors(offsets, past) - 1), steps)

    def _gain_factors(self, offsets: Tensor, past: Tensor) -> Float[Tensor, "batch step scheduled"]:
        """The mean over each move, by Simpson's rule."""
        sensor, ((low, middle, high), (below, _, above)) = self.scheduled[:, 2], self.schedules.permute(1, 2, 0)
        planned = offsets @ (sensor.new_tensor(self.graph.controls)[:, None] == sensor).to(offsets)
        path = past[:, -1:, sensor] + planned - planned.new_tensor([0, 0.5, 1]).view(3, 1, 1, 1) * moves_of(planned)
        ends = ((below, low), (above, high))
        after, halfway, before = sum((gain - 1) * ((path - middle) / (end - middle)).clamp(0, 1) for gain, end in ends)  # type: ignore[misc]
        return 1 + (after + 4 * halfway + before) / 6

    def standard_error(
        self, offsets: Float[Tensor, "batch step control"], past: Float[Tensor, "#batch row node"] | None = None
    ) -> Float[Tensor, "batch reach target"]:
        """The standard error of `forced_response`, if each control's response is off by a factor of its own."""
        doubt: Tensor = self.doubt
        if past is not None and self.by_state:
            offsets = torch.cat([offsets, self.by_state(offsets, past)], dim=-1)
            doubt = torch.cat([doubt, self.by_state.doubt], dim=1)
        each = [superpose(moves_of(offsets[..., [n]]), doubt[:, [n]]) for n in range(offsets.shape[-1])]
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
        moved = (self.loops.sum(dim=1) == 0) & self.on_a_scale & self.steered
        usual = self._linear(batch, self.control_section, self.move_weights) * moved

        def forced(offsets: Tensor) -> Tensor:
            return self.forced_response(offsets, batch.past, known=batch.known)[:, :horizon]

        held = members(replace(batch, controls=present + usual)) - forced(usual)
        held = held + self.linear_share * (self.free_response(batch)[:, :horizon] - held)
        return held + forced(batch.controls - present)


def moves_of(offsets: Float[Tensor, "batch step control"]) -> Float[Tensor, "batch step control"]:
    return torch.cat([offsets[:, :1], offsets[:, 1:] - offsets[:, :-1]], dim=1)


def superpose(
    moves: Float[Tensor, "batch step control"], steps: Float[Tensor, "reach control target"]
) -> Float[Tensor, "batch reach target"]:
    """Each move starts a step response of its own size."""
    since = torch.arange(len(steps), device=steps.device) - torch.arange(moves.shape[1], device=steps.device)[:, None]
    responses = torch.cat([torch.zeros_like(steps[:1]), steps])[(since + 1).clamp(min=0)]
    return (moves.flatten(1) @ responses.transpose(1, 2).flatten(2).flatten(0, 1)).unflatten(1, (len(steps), -1))
