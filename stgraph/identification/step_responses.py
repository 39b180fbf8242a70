"""Fitting the process model to history in which an operator or a controller has steered the plant.

The controls' and the targets' changes are each regressed on the past. Instrumental variables find the step responses
in what is left, and priors smooth them. The free response is then fitted to the changes that the moves do not explain.
"""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.arrays import Table
from stgraph.data.batch import PlantGraph
from stgraph.data.windows import Examples, Windows
from stgraph.identification.declared import declared_lags
from stgraph.identification.estimation_data import (
    control_offsets,
    sample_origins,
    target_changes,
    without_spikes,
    without_stops,
)
from stgraph.identification.instrumental_variables import InstrumentalVariables, Residuals
from stgraph.identification.operating_range import operating_range
from stgraph.identification.sections import PlantSection, sections
from stgraph.identification.step_response_model import StepResponseModel, superpose
from stgraph.identification.step_shapes import posterior_steps
from stgraph.linear.holdout_ridge import HoldoutRidge
from stgraph.linear.ridge import pseudo_inverse
from stgraph.progress import progress


@dataclass(frozen=True)
class FeedbackSettings:
    z_score: float = (
        4.5  # that shows a control to follow a reading; raised where so many are tried that chance nears it
    )
    rows: int = 3  # the latest readings, to which an operator may be reacting
    sensors_at_once: int = 256  # bounds the memory


SETTINGS = FeedbackSettings()


@dataclass(frozen=True, eq=False)
class Identification:
    """A plant's process model, which every forecaster fitted to the same rows shares."""

    model: StepResponseModel
    training_weights: Tensor  # those of its free response, fitted without the validation rows

    @torch.no_grad()
    def with_members(self, held: Table, validation: Examples) -> tuple[StepResponseModel, Table]:
        """The process model for members who forecast the change `held` on `validation`, with the controls held.

        Its own free response gets the share that minimises the squared error. Also gives the errors of the two
        together, with the recorded controls as the plan.
        """
        graph, horizon = self.model.graph, self.model.graph.horizon
        model = copy.deepcopy(self.model, {id(graph): graph})
        model.drift_weights.copy_(self.training_weights)
        (free,) = validation.collect(lambda batch: [model.free_response(batch)[:, :horizon]], model.lookback)
        model.drift_weights.copy_(self.model.drift_weights)
        forced = model.forced_response(control_offsets(validation, horizon, slice(None)))[:, :horizon]
        errors = held - (validation.changes - forced).cpu().numpy()
        towards = np.where(np.isnan(errors), 0, free.cpu().numpy() - held)
        towards *= [steps > 0 for steps in graph.plant.horizons.values()]
        share = (-np.nansum(errors * towards, axis=(0, 1)) / (np.square(towards).sum(axis=(0, 1)) + 1e-12)).clip(0, 1)
        model.linear_share.copy_(torch.tensor(share))
        return model, errors + share * towards


@torch.no_grad()
def identify(graph: PlantGraph, windows: Windows, training: Examples) -> Identification:
    """Fits to all of `windows`. Ridge penalties are chosen on the rows after `training`."""
    running = without_stops(windows)
    clean = without_spikes(running)
    parts = sections(graph, lambda: _evidence_of_effect(clean))
    model = StepResponseModel(graph, len(parts), max(len(section.controls) for section in parts)).to(windows.device)
    model.seen[:], model.normal[:] = operating_range(running)
    # The members have learned from the stops, so they take any large move for news of one.
    model.reacts[:] = running is not windows
    training_weights = torch.zeros_like(model.drift_weights)
    with progress("step responses", len(parts)) as update:
        for number, section in enumerate(parts):
            training_weights[section.targets] = _fit_section(model, section, number, clean, training)
            update(number + 1)
    return Identification(model, training_weights)


def _fit_section(
    model: StepResponseModel, section: PlantSection, number: int, windows: Windows, training: Examples
) -> Tensor:
    """Fills in that part of `model`, and gives the section's `training_weights`."""
    plant = model.graph.plant
    model.control_section[section.controls] = model.target_section[section.targets] = number
    examples, regular = sample_origins(windows, section.controls)
    offsets = control_offsets(examples, model.reach, section.controls)
    changes = target_changes(examples, model.reach, section.targets)
    model.shown[number] = shown = _test_for_feedback(model, section, examples, offsets[:, 0])
    (binned,) = examples.collect(lambda batch: [model.binned(batch, shown)], model.lookback)
    model.scale.fit(binned, number)
    features = model.scaled(binned, number)
    known = max(1, min(len(examples) * 3 // 4, int((examples.origins <= training.origins[-1]).sum())))
    past = HoldoutRidge(features, known)

    usual = offsets[regular, : plant.horizon]
    operator = past if regular.all() else HoldoutRidge(features[regular], max(1, int(regular[:known].sum())))
    model.move_weights[section.controls] = operator.fit(usual, operator.penalties(usual)).permute(2, 0, 1)

    penalties, free = past.penalties(changes), changes
    if moved := [n for n in section.controls if model.seen[2, n] and plant.controls[n] not in plant.derived]:
        offsets = offsets[..., [section.controls.index(n) for n in moved]]
        estimator = InstrumentalVariables(past.residuals(offsets))
        # The first pass takes out most of the moves' effect, which the second would otherwise count as noise.
        rough = estimator.steps(past.residuals(changes, penalties)).float()
        free = changes - superpose(offsets, rough)
        penalties = past.penalties(free)
        _refine_steps(model, PlantSection(section.targets, moved), rough, estimator, past.residuals(free, penalties))
        free = changes - superpose(offsets, model.steps[:, moved][..., section.targets])
    model.drift_weights[section.targets] = past.fit(free, penalties).permute(2, 0, 1)
    return past.fit(free, penalties, with_holdout=False).permute(2, 0, 1)


def _test_for_feedback(
    model: StepResponseModel, section: PlantSection, examples: Examples, moves: Float[Tensor, "row control"]
) -> Tensor:
    """Marks the controls whose moves correlate with the latest readings, given the controls' own past.

    Gives the sensors to regress on: those controls first, then the targets and the readings that they react to.
    """
    graph = model.graph
    controls = model.shown.new_tensor(graph.controls)[section.controls]
    settings, readings = examples.collect(
        lambda batch: (model.binned(batch, controls), batch.past[:, -SETTINGS.rows :]), model.lookback
    )
    own_past = HoldoutRidge(settings, len(settings))
    moves, parts = own_past.residuals(moves), readings.split(SETTINGS.sensors_at_once, dim=-1)
    scores = torch.cat([_z_scores(own_past.residuals(part), moves) for part in parts])
    scores[graph.controls] = 0
    by_chance = math.sqrt(2 * math.log(SETTINGS.rows * graph.nodes * len(graph.controls)))
    threshold = max(SETTINGS.z_score, by_chance + 0.5)
    model.reacts[section.controls] |= (scores.amax(dim=0) > threshold) & (model.seen[2, section.controls] > 0)
    priority = scores.amax(dim=1)
    priority[[graph.targets[n] for n in section.targets]] += threshold
    priority[controls] = torch.inf
    return priority.argsort(descending=True, stable=True)[: model.shown.shape[1]]


def _refine_steps(
    model: StepResponseModel, moved: PlantSection, rough: Tensor, estimator: InstrumentalVariables, residuals: Residuals
) -> None:
    """Fills in the step responses and their standard errors, given what the `rough` ones leave."""
    plant = model.graph.plant
    raw, targets = rough + estimator.steps(residuals), [plant.targets[n] for n in moved.targets]
    ahead = raw.new_tensor([plant.horizons[target] > 0 for target in targets])
    for control, steps, noise in zip(moved.controls, raw.unbind(dim=1), estimator.covariances(residuals), strict=True):
        lags = declared_lags(model.graph, plant.controls[control])
        # A declared lag is rough, and is often the time to half of the effect.
        earliest = torch.tensor([int(lags.get(target, 0) / 2) for target in targets])
        posterior = posterior_steps(steps.T.cpu(), noise.cpu(), earliest)
        for table, values in zip((model.steps, model.doubt), posterior, strict=True):
            table[:, control, moved.targets] = (values.T.to(raw) * ahead).float()


def _evidence_of_effect(windows: Windows) -> Float[Tensor, "target control"]:
    """How clearly each target changes after each control moves, allowing for the others that move with it."""
    plant, controls = windows.recording.plant, list(range(len(windows.controls)))
    examples, _ = sample_origins(windows, controls)
    moves = pseudo_inverse(control_offsets(examples, 1, controls)[:, 0].double()).float()
    changes = (target_changes(examples, plant.horizon, [target]).nan_to_num() for target in range(len(plant.targets)))
    return torch.cat([_z_scores(each, moves) for each in changes])


def _z_scores(
    readings: Float[Tensor, "row lag node"], moves: Float[Tensor, "row control"]
) -> Float[Tensor, "node control"]:
    """Of each correlation, at the lag where it is clearest. They hold also where the variance changes."""
    flat = readings.flatten(1).T
    scores = (flat @ moves).abs() / (flat.square() @ moves.square() + 1e-12).sqrt()
    return scores.unflatten(0, readings.shape[1:]).amax(dim=0)
