"""A chain of sensors of any size with random windows, for testing and timing networks without data."""

import numpy as np
import torch

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.scaler import Scaler
from stgraph.models.registry import MODELS
from stgraph.plant.binding import bind
from stgraph.training.recipe import recipes
from tests.plants import plant_from

WITHOUT_DESCENT = ("last", "ha", "hi", "ridge", "lightgbm", "var", "gnar", "chronos")
NETWORKS = [name for name in MODELS if name not in WITHOUT_DESCENT and not name.startswith("pygt")]


def chain_graph(nodes, controls=0, window=12, horizon=12):
    """The first sensors are controls, of which five at most are broadcast; the rest are targets."""
    names = [f"s{index}" for index in range(nodes)]
    file = plant_from(
        f"""
        name: chain
        step: 1min
        window: {window}
        horizon: {horizon}
        stages: {{line: {names}}}
        targets: {names[controls:]}
        controls: {names[:controls]}
        broadcast: {names[: min(controls, 5)]}
        edges: [{"{chain: [s*], lag: 1min}" if nodes > 1 else ""}]
        """
    )
    plant = bind(file, names)
    return PlantGraph(plant, plant.links, Scaler(np.zeros(nodes), np.ones(nodes), daily=True))


def random_batch(graph, size, dtype=torch.float32, lookback=None):
    random, lookback = torch.Generator().manual_seed(size), lookback or graph.window
    past = torch.randn(size, lookback, graph.nodes, generator=random, dtype=dtype)
    controls = torch.randn(size, graph.horizon, len(graph.controls), generator=random, dtype=dtype)
    clock = torch.rand(size, lookback + graph.horizon, generator=random, dtype=dtype)
    return GraphBatch(
        past, past.isfinite(), torch.zeros_like(past[:, 0]), controls, *clock.split([lookback, graph.horizon], 1)
    )


def network(name, graph, **settings):
    return recipes([name], {"model": settings})[name].build(graph)
