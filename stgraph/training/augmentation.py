"""Data augmentation: noisy readings, and simulated scenarios."""

import copy
import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.data.batch import PlantGraph
from stgraph.data.reading import read
from stgraph.data.recording import Recording
from stgraph.data.windows import Examples, Windows
from stgraph.errors import StgraphError
from stgraph.plant.plant import Plant
from stgraph.simulate.registry import simulated, simulator_class
from stgraph.simulate.scenarios import scenario_history
from stgraph.training.settings import TrainerSettings


def jitter(values: Float[Tensor, "*rows node"], graph: PlantGraph, size: float) -> Float[Tensor, "*rows node"]:
    """Add Gaussian noise."""
    return values + size * _noisy(graph, values.device) * torch.randn_like(values)


@lru_cache(maxsize=1)
def _noisy(graph: PlantGraph, device: torch.device) -> Tensor:
    """No instrument measures a plan or a category, and a constant sensor stays at zero."""
    noisy = graph.scaler.spread > 0
    noisy[graph.controls + graph.known + graph.categories] = False
    return torch.tensor(noisy, device=device)


def with_noise(examples: Examples, graph: PlantGraph, size: float) -> Examples:
    """One fixed draw of noise on the readings; the labels stay clean."""
    windows = copy.copy(examples.windows)
    windows.values = jitter(windows.values, graph, size)
    return replace(examples, windows=windows)


def simulate_scenarios(plant: Plant, windows: int, settings: TrainerSettings, seed: int) -> Recording:
    """Enough simulated history to go with that many recorded windows."""
    if (dataset := plant.file.dataset) not in simulated():
        raise StgraphError(f"trainer.scenario_share needs a plant with a simulator: {', '.join(simulated())}")
    steps = _most_simulated(windows, settings.scenario_share) / settings.scenarios + plant.horizon + 2
    rows = math.ceil(steps * (plant.step / simulator_class(dataset).step))
    return read(plant, scenario_history(dataset, settings.scenarios, rows, settings.scenario_sampler, seed))


def with_scenarios(examples: Examples, scenarios: Recording, share: float) -> Examples:
    """Scenario windows, up to `share` of the whole, first: a model that prefers recent rows prefers real ones."""
    recorded, first = examples.windows.recording, len(scenarios)
    names = ("values", "age", "measured", "stopped", "readings")
    parts: dict = {name: np.concatenate([getattr(scenarios, name), getattr(recorded, name)]) for name in names}
    joined = replace(
        recorded,
        times=scenarios.times.tz_localize("UTC").tz_convert(recorded.times.tz).append(recorded.times),
        run=np.concatenate([scenarios.run, recorded.run + scenarios.run[-1] + 1]),
        **parts,
    )
    windows = Windows(joined, examples.windows.scaler, examples.windows.device)
    synthetic = windows.examples(stop=first).thinned(_most_simulated(len(examples), share))
    return Examples(windows, torch.cat([synthetic.origins, examples.origins + first]))


def _most_simulated(recorded: int, share: float) -> int:
    return int(recorded * share / (1 - share))
