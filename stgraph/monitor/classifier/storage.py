"""The saved classifier: a folder with `classifier.json` and `weights.safetensors`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from stgraph.forecasting.saved_form import SavedForm
from stgraph.monitor.classifier.classifier import Classifier
from stgraph.monitor.classifier.deviations import SetpointModel
from stgraph.monitor.classifier.ensemble import Ensemble
from stgraph.monitor.classifier.network import HybridLSTM
from stgraph.plant.plant import Plant
from stgraph.training.checkpoint import Tensors
from stgraph.training.devices import pick_device

FORM = SavedForm("classifier", format=2)
KEPT = ("classes", "model_labelled", "window", "tested")


def write(classifier: Classifier, folder: Path) -> None:
    notes = {name: getattr(classifier, name) for name in KEPT}
    kind = "ensemble" if isinstance(classifier.model, Ensemble) else "network"
    notes |= {"reads": classifier.sensors.tolist(), kind: classifier.model.sizes}
    normal = {name: torch.tensor(array) for name, array in vars(classifier.normal).items()}
    FORM.write(folder, classifier.plant, notes, {"normal": normal, kind: classifier.model.state_dict()})


def load(folder: Path, device: str = "auto") -> Classifier:
    def rebuild(plant: Plant, notes: dict[str, Any], groups: dict[str, Tensors]) -> Classifier:
        normal = SetpointModel(**{name: tensor.numpy() for name, tensor in groups["normal"].items()})
        model: Ensemble | HybridLSTM
        if "network" in notes:  # as always in format 1
            with torch.random.fork_rng():
                model = HybridLSTM(**notes["network"]).to(pick_device(device))
        else:
            model = Ensemble(**notes["ensemble"])
        model.load_state_dict(groups["network" if "network" in notes else "ensemble"])
        kept = {name: notes[name] for name in KEPT}
        return Classifier(plant, normal=normal, sensors=np.array(notes["reads"]), model=model.eval(), **kept)

    return FORM.read(folder, rebuild)
