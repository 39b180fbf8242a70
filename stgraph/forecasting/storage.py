"""The saved model: a folder with `model.json` and `weights.safetensors`."""

import hashlib
import json
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import pandas as pd
import torch
from safetensors import SafetensorError

from stgraph.data.batch import PlantGraph
from stgraph.data.scaler import Scaler
from stgraph.errors import StgraphError
from stgraph.files import atomic, check_free
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.norms import Norms
from stgraph.forecasting.response import Response
from stgraph.models.registry import model_class
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.plant.plant import Link
from stgraph.settings import build
from stgraph.training.checkpoint import load_tensors, save_tensors
from stgraph.training.devices import pick_device
from stgraph.training.fitting import Member, restore
from stgraph.training.recipe import Recipe
from stgraph.training.regimes import Regimes
from stgraph.training.settings import TrainerSettings

FORMAT = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


def save(forecaster: Forecaster, folder: Path, overwrite: bool = False) -> None:
    check_free(folder, overwrite, DESCRIPTION)
    plant, scaler = forecaster.plant, forecaster.graph.scaler
    arrays = {"weights": forecaster.weights, "centre": scaler.centre, "spread": scaler.spread, "limits": scaler.limits}
    groups = {
        "forecaster": {name: torch.tensor(array) for name, array in arrays.items()},
        "quantiles": {mode: torch.tensor(array) for mode, array in forecaster.quantiles.items()},
        "norms": {name: torch.tensor(array) for name, array in forecaster.norms.arrays().items()},
        "regimes": forecaster.regimes.state_dict(),
    } | {f"member{n}": member.model.state_dict() for n, member in enumerate(forecaster.members)}
    if forecaster.response:
        groups["response"] = forecaster.response.state_dict()
    description = {
        "format": FORMAT,
        "name": forecaster.name,
        "plant": plant.file.content(),
        "sensors": plant.sensors,
        "step_seconds": plant.step.total_seconds(),
        "daily": bool(scaler.daily),
        "trained_on": [time.isoformat() for time in forecaster.trained_on],
        "members": [asdict(member.recipe) | {"fit": member.notes()} for member in forecaster.members],
        "links": [vars(link) for link in forecaster.graph.links],
    }
    with atomic(folder) as draft:
        save_tensors(groups, draft / WEIGHTS)
        description["checksum"] = _checksum(description, draft / WEIGHTS)
        (draft / DESCRIPTION).write_text(json.dumps(description, indent=1))


def load(folder: Path, device: str = "auto") -> Forecaster:
    if not (folder / DESCRIPTION).is_file():
        raise StgraphError(f"{folder} is not a saved model: it has no {DESCRIPTION}")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] > FORMAT:
            raise StgraphError(f"{folder} has format {description['format']}; upgrade stgraph to open it")
        if description.pop("checksum") != _checksum(description, folder / WEIGHTS):
            raise ValueError("its files have changed since it was saved")
        return _rebuild(description, load_tensors(folder / WEIGHTS)[0], pick_device(device))
    except StgraphError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise StgraphError(f"the model in {folder} is damaged ({cause}); restore it or train it again") from None


def _checksum(description: dict, weights: Path) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode() + weights.read_bytes()).hexdigest()


def _rebuild(description: dict, groups: dict, device: torch.device) -> Forecaster:
    file = PlantFile.parse(description["plant"])
    plant = bind(file, description["sensors"], timedelta(seconds=description["step_seconds"]))
    arrays, quantiles = ({k: v.numpy() for k, v in groups[name].items()} for name in ("forecaster", "quantiles"))
    scaler = Scaler(arrays["centre"], arrays["spread"], description["daily"], arrays["limits"])
    graph = PlantGraph(plant, [Link(**link) for link in description["links"]], scaler)
    members = []
    for n, saved in enumerate(description["members"]):
        settings: object = build(model_class(saved["name"]).Settings, saved["settings"], saved["name"])
        recipe = Recipe(saved["name"], settings, build(TrainerSettings, saved["trainer"], "trainer"))
        with torch.random.fork_rng():
            members.append(
                Member(recipe, restore(recipe.build(graph), groups[f"member{n}"]).to(device), **saved["fit"])
            )
    first, last = map(pd.Timestamp, description["trained_on"])
    regimes = Regimes(graph).to(device)
    regimes.load_state_dict(groups["regimes"])
    norms = Norms.from_arrays({name: tensor.numpy() for name, tensor in groups["norms"].items()})
    if response := Response(graph).to(device) if "response" in groups else None:
        response.load_state_dict(groups["response"])
    return Forecaster(
        description["name"], graph, members, arrays["weights"], quantiles, (first, last), regimes, norms, response
    )
