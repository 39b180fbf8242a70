"""Input selection: which context sensors to keep, by their split gain in gradient-boosted trees."""

from dataclasses import dataclass

import lightgbm
import numpy as np
import torch

from stgraph.arrays import Table
from stgraph.data.split import Split, split_rows
from stgraph.data.windows import Examples
from stgraph.progress import log
from stgraph.threads import limit_lightgbm


@dataclass(frozen=True)
class SelectionSettings:
    """A ranking needs only a rough fit, so each bounds the cost."""

    origins: int = 4000
    trees: int = 40
    targets: int = 32


SETTINGS = SelectionSettings()
PARAMETERS = {"objective": "huber", "num_leaves": 8, "max_bin": 31, "learning_rate": 0.15, "deterministic": True}

limit_lightgbm()


def select_sensors(split: Split, keep: int) -> Split:
    """The same rows, with only `keep` sensors besides the targets and controls."""
    if not (hidden := unwanted_sensors(split.training, keep)):
        return split
    plant = split.recording.plant
    kept = set(np.delete(plant.sensors, hidden)) - {*plant.targets, *plant.controls, *plant.known}
    log.info("kept besides the targets and controls: %s", ", ".join(sorted(kept)) or "none")
    return split_rows(split.recording, split.windows.device, split.boundary, hidden)


def unwanted_sensors(training: Examples, keep: int) -> list[int]:
    """All but the `keep` most telling of the sensors that are neither targets nor controls."""
    windows = training.windows
    context = np.setdiff1d(np.arange(windows.values.shape[1]), [*windows.targets, *windows.controls, *windows.known])
    if keep >= len(context):
        return []
    return sorted(context[np.argsort(-importance(training)[context], kind="stable")[keep:]].tolist())


def importance(training: Examples) -> Table:
    """Each sensor's share of the gain in forecasting the targets' mean change over the horizon, summed over targets."""
    examples = training.thinned(SETTINGS.origins)
    window = examples.windows.recording.plant.window
    last, usual = examples.collect(lambda batch: (batch.past[:, -1], batch.past.mean(dim=1)), window)
    features = torch.stack([last, last - usual], dim=-1).cpu()
    changes = examples.changes.cpu().double().nanmean(dim=1).numpy().T
    parameters = PARAMETERS | {"force_col_wise": True, "num_threads": torch.get_num_threads(), "verbose": -1}
    total = np.zeros(features.shape[1])
    for change in changes[:: -(-len(changes) // SETTINGS.targets)]:
        known = np.isfinite(change)
        if known.any() and (size := change[known].std()):
            table = lightgbm.Dataset(features.flatten(1).numpy()[known], change[known] / size)
            gain = lightgbm.train(parameters, table, SETTINGS.trees).feature_importance("gain")
            total += gain.reshape(len(total), -1).sum(axis=1) / max(gain.sum(), 1e-12)
    return total
