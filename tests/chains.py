"""A chain of sensors of any size with random windows, for testing and timing networks without data."""

import numpy as np
import torch

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.scaler import Scaler
from stgraph.plant.binding import bind
from stgraph.training.recipe import recipes
from tests.plants import plant_from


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


def random_batch(graph, size, dtype=torch.float32):
    random = torch.Generator().manual_seed(size)
    past = torch.randn(size, graph.window, graph.nodes, generator=random, dtype=dtype)
    controls = torch.randn(size, graph.horizon, len(graph.controls), generator=random, dtype=dtype)
    clock = torch.rand(size, graph.window + graph.horizon, generator=random, dtype=dtype)
    return GraphBatch(
        past, past.isfinite(), torch.zeros_like(past[:, 0]), controls, *clock.split([graph.window, graph.horizon], 1)
    )


def network(name, graph, **settings):
    return recipes([name], {"model": settings})[name].build(graph)
