from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

from stgraph.data.batch import PlantGraph
from stgraph.data.scaler import Scaler
from stgraph.plant.binding import bind
from stgraph.plant.plant import Link
from tests.chains import random_batch
from tests.plants import tank


@pytest.fixture
def graph():
    plant = bind(tank(), ["valve", "inlet_temp", "level", "outlet_temp"])
    found = Link("level", "inlet_temp", 90.0, declared=False, strength=0.25)
    return PlantGraph(plant, [*plant.links, found], Scaler(np.zeros(4), np.ones(4), daily=False))


def test_edges_are_the_declared_and_found_links_in_steps(graph):
    assert graph.edge_index.T.tolist() == [[0, 2], [1, 3], [2, 1]]
    assert graph.edge_lag_steps.tolist() == [2, 5, 1.5]
    assert graph.edge_weight.tolist() == [1, 1, 0.5]
    assert graph.edge_declared.tolist() == [True, True, False]
    added = graph.adjacency - graph.prior
    assert (added.nonzero().tolist(), added.sum()) == ([[2, 1]], 0.5)


def test_a_model_cannot_change_the_graph_of_another(graph):
    graph.edge_weight.zero_()
    assert graph.edge_weight.all()


@pytest.mark.parametrize("edges", [3, 0])
def test_a_pyg_batch_is_what_pyg_itself_would_make(graph, edges):
    graph = replace(graph, links=graph.links[:edges])
    batch = random_batch(graph, 5)
    shared = {key: getattr(graph, key) for key in ("edge_index", "edge_attr", "edge_weight", "edge_lag_steps")}
    windows = [
        Data(x=past.T, mask=mask.T, age=age, controls=torch.cat([plan.T, torch.zeros(3, 6)]), **shared)
        for past, mask, age, plan in zip(batch.past, batch.mask, batch.age, batch.controls, strict=True)
    ]
    ours = graph.to_pyg(batch)
    torch.testing.assert_close(ours.to_dict(), Batch.from_data_list(windows).to_dict())
    torch.testing.assert_close([each.to_dict() for each in ours.to_data_list()], [each.to_dict() for each in windows])
