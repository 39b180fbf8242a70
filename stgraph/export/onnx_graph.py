"""A Forecaster as one ONNX graph, from plant units to plant units."""

import copy
import json
import logging
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stgraph.errors import StgraphError, require_extra
from stgraph.export.onnx_trees import insert_trees, use_tree_placeholders
from stgraph.export.window_forecast import WindowForecast
from stgraph.files.staging import atomic
from stgraph.forecasting.forecaster import Forecaster
from stgraph.progress import log, progress

TOLERANCE = 1e-4  # of each target's spread
UNEXPORTABLE = {
    "dst-sgnn": "it takes eigenvectors in every forecast, and ONNX has no operator for that",
    "chronos": "its pretrained weights are no part of the saved model; to export, train auto, which leaves it out",
}


def export(forecaster: Forecaster, path: Path) -> None:
    """The file is written only once onnxruntime has given the same forecast as torch."""
    require_extra("onnx", "exporting", "onnxruntime", "onnxscript")
    import onnxruntime

    _check_exportable(forecaster)
    module = WindowForecast(_on_cpu(forecaster)).eval()
    example = _example(forecaster, module.lookback)
    with torch.no_grad():
        expected = module(**example).numpy()
    with progress("Exporting"), atomic(path) as draft:
        program = _trace(module, example)
        plant = forecaster.plant
        notes = {"sensors": plant.sensors, "controls": plant.controls, "targets": plant.targets}
        notes["known"], states = plant.known, {name: plant.details[name].states for name in plant.categories}
        notes_as_text = notes | {"horizons": plant.horizons, "step_seconds": plant.step.total_seconds()}
        notes_as_text["states"] = states
        program.model.metadata_props.update({name: json.dumps(value) for name, value in notes_as_text.items()})
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        program.save(draft, external_data=False)
        (found,) = onnxruntime.InferenceSession(draft).run(None, {k: v.numpy() for k, v in example.items()})
        if not (abs(found - expected) <= TOLERANCE * forecaster.graph.scaler.spread[forecaster.graph.targets]).all():
            raise StgraphError(f"{forecaster.name} cannot be exported: onnxruntime gives another forecast than torch")


def _check_exportable(forecaster: Forecaster) -> None:
    for member in forecaster.members:
        if reason := UNEXPORTABLE.get(member.recipe.name):
            raise StgraphError(f"{member.recipe.name} cannot be exported: {reason}")
    details = forecaster.plant.details
    if smoothed := [name for name, detail in details.items() if detail.smooth]:
        raise StgraphError(f"a plant with `smooth` cannot be exported, since {smoothed[0]!r} would reach it unsmoothed")
    if any(detail.iqr or detail.hampel or detail.frozen or detail.max_rate for detail in details.values()):
        log.warning(
            "The rules max_rate, iqr, hampel and frozen are not in the ONNX file: pass doubtful readings as NaN"
        )


def _example(forecaster: Forecaster, lookback: int) -> dict[str, Tensor]:
    """Inputs of the right shapes. A plant gets `age` only if it has values that stand for more than one row."""
    graph, plant, rng = forecaster.graph, forecaster.plant, np.random.default_rng(0)
    random_walk = rng.normal(0, 0.1, (lookback + graph.horizon, graph.nodes)).cumsum(axis=0)
    readings = graph.scaler.centre + graph.scaler.spread * random_walk
    for column, codes in graph.scaler.encoding.codes.items():
        readings[:, column] = rng.choice(codes, len(readings))
    history, future = np.split(readings, [lookback])
    inputs = {"history": history, "time_of_day": np.array([0.3])}
    if plant.late or any(each.held or each.fill or each.derived for each in plant.details.values()):
        inputs["age"] = np.zeros(graph.nodes)
    if graph.controls:
        inputs["controls"] = future[:, graph.controls]
    if graph.known:
        inputs["known"] = future[:, graph.known]
    if graph.scaler.encoding.weekly:
        inputs["weekday"] = np.array([4.0])
    return {name: torch.tensor(np.ascontiguousarray(array)) for name, array in inputs.items()}


def _on_cpu(forecaster: Forecaster) -> Forecaster:
    graph = {id(forecaster.graph): forecaster.graph}
    members = [replace(each, model=copy.deepcopy(each.model, dict(graph)).cpu()) for each in forecaster.members]
    what_if = forecaster.what_if and copy.deepcopy(forecaster.what_if, dict(graph)).cpu()
    return replace(forecaster, members=members, what_if=what_if)


def _trace(module: WindowForecast, example: dict[str, Tensor]) -> torch.onnx.ONNXProgram:
    boosters = use_tree_placeholders(module)
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            traced = torch.export.export(module, (), example)
            program = torch.onnx.export(traced, input_names=list(example), output_names=["forecast"], verbose=False)
    except RuntimeError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise StgraphError(f"{module.forecaster.name} cannot be exported: {cause}") from error
    assert program is not None
    insert_trees(program, boosters)
    return program
