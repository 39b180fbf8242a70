"""Fitting the step-response model: its steps are the process model's, and its free response is what they leave."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stgraph.arrays import Table
from stgraph.cores import run_on_cores
from stgraph.data.batch import PlantGraph
from stgraph.data.windows import Examples, Windows
from stgraph.identification.operating_range import operating_range
from stgraph.identification.origins import (
    control_offsets,
    sample_origins,
    target_changes,
    without_spikes,
    without_stops,
)
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.sections import PlantSection, sections, sensors_to_read
from stgraph.identification.step_response_model import StepResponseModel
from stgraph.linear.holdout_ridge import HoldoutRidge

DECAY = 0.5  # older readings are expected to matter less, by this power of their age (Litterman, 1986)


@dataclass(frozen=True, eq=False)
class WhatIfFit:
    """A plant's step-response model, which every forecaster fitted to the same rows shares."""

    model: StepResponseModel
    training_weights: Tensor  # those of its free response, fitted without the validation rows

    @torch.no_grad()
    def with_members(self, held: Table, validation: Examples) -> tuple[StepResponseModel, Table]:
        """The model for members who forecast the change `held` on `validation`, with the controls held.

        Its own free response gets the share that minimises the squared error. Also gives the errors of the two
        together, with the recorded controls as the plan.
        """
        graph, horizon = self.model.graph, self.model.graph.horizon
        model = copy.deepcopy(self.model, {id(graph): graph})
        model.drift_weights.copy_(self.training_weights)
        (free,) = validation.collect(lambda batch: [model.free_response(batch)[:, :horizon]], model.lookback)
        model.drift_weights.copy_(self.model.drift_weights)
        errors = held - (validation.changes - _forced(model, validation, horizon)[:, :horizon]).cpu().numpy()
        towards = np.where(np.isnan(errors), 0, free.cpu().numpy() - held)
        towards *= [steps > 0 for steps in graph.plant.horizons.values()]
        share = (-np.nansum(errors * towards, axis=(0, 1)) / (np.square(towards).sum(axis=(0, 1)) + 1e-12)).clip(0, 1)
        share *= bool(model.steered) and not graph.known  # whose future only the members read
        model.linear_share.copy_(torch.tensor(share))
        return model, errors + share * towards


@torch.no_grad()
def fit_what_if(graph: PlantGraph, process_model: ProcessModel, windows: Windows, training: Examples) -> WhatIfFit:
    """Fits to all of `windows`. Ridge penalties are chosen on the rows after `training`."""
    running = without_stops(windows)
    clean, parts = without_spikes(running), sections(graph, process_model)
    model = StepResponseModel(graph, len(parts), max(len(section.controls) for section in parts))
    model.take_responses(process_model)
    model.take_states(process_model).to(windows.device)
    model.seen[:], model.normal[:] = operating_range(running)
    training_weights = torch.zeros_like(model.drift_weights)
    for number, section in enumerate(parts):
        model.control_section[section.controls] = model.target_section[section.targets] = number

    def fit(number: int) -> None:
        section = parts[number]
        model.shown[number] = torch.tensor(sensors_to_read(graph, process_model, section)[: model.shown.shape[1]])
        training_weights[section.targets] = _fit_section(model, section, number, clean, training)

    run_on_cores(fit, range(len(parts)), training_weights.is_cuda)
    return WhatIfFit(model, training_weights)


def _fit_section(
    model: StepResponseModel, section: PlantSection, number: int, windows: Windows, training: Examples
) -> Tensor:
    """Fills in that part of `model`, and gives the section's `training_weights`."""
    examples, regular = sample_origins(windows, section.controls)
    (binned,) = examples.collect(lambda batch: [model.binned(batch, model.shown[number])], model.lookback)
    model.scale.fit(binned, number)
    ages = model.bins.weights.flip(0).argmax(dim=0)  # of each bin's newest row
    prior = (1.0 + ages).pow(-DECAY).repeat(model.shown.shape[1])
    features, prior = model.scaled(binned, number) * prior, torch.cat([prior, prior.new_ones(1)])
    known = max(1, min(len(examples) * 3 // 4, int((examples.origins <= training.origins[-1]).sum())))
    past = HoldoutRidge(features, known)

    usual = control_offsets(examples[regular], model.graph.horizon, section.controls)
    operator = past if regular.all() else HoldoutRidge(features[regular], max(1, int(regular[:known].sum())))
    weights = operator.fit(usual, operator.penalties(usual)).permute(2, 0, 1) * prior[:, None]
    controls = model.control_section.new_tensor(section.controls)
    own = model.control_section[controls] == number  # a control of several sections is the last one's
    model.move_weights[controls[own]] = weights[own]

    free = target_changes(examples, model.reach, section.targets) - _forced(model, examples, model.reach, section)
    # The first steps are far more predictable than the rest, and want less shrinkage.
    spans = free.tensor_split([-(-model.reach // 6)], dim=1)
    penalties = torch.cat([past.penalties(span).expand(span.shape[1:]) for span in spans])
    model.drift_weights[section.targets] = past.fit(free, penalties).permute(2, 0, 1) * prior[:, None]
    return past.fit(free, penalties, with_holdout=False).permute(2, 0, 1) * prior[:, None]


def _forced(model: StepResponseModel, examples: Examples, steps: int, section: PlantSection | None = None) -> Tensor:
    """The targets' response to the moves that were made in so many steps after each origin."""
    parts = (Examples(examples.windows, origins) for origins in examples.origins.split(500))
    targets = section.targets if section else slice(None)
    return torch.cat(
        [
            model.forced_response(control_offsets(part, steps, slice(None)), part.batch(1).past, targets)
            for part in parts
        ]
    )
