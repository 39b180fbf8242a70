import numpy as np
import pytest
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv

import stgraph
from tests.plants import tank, tank_history


@pytest.fixture(scope="module")
def history():
    return tank_history(200)


@pytest.fixture(scope="module")
def parts(history):
    return stgraph.to_pyg(stgraph.read(tank(), history))


def test_a_window_holds_the_rows_around_its_origin(history, parts):
    window, table = parts[2][3], history.drop(columns="time")
    standard = ((table - table[:140].mean()) / table[:140].std(ddof=0)).to_numpy().T
    assert window.validate()
    assert (window.sensor, window.origin.item()) == (list(table), 163)
    np.testing.assert_allclose(window.x, standard[:, 156:164], atol=1e-5)
    np.testing.assert_allclose(window.y, standard[:, 164:170] * [[0], [0], [1], [1]], atol=1e-5)
    np.testing.assert_allclose(window.controls, standard[:, 164:170] * [[1], [0], [0], [0]], atol=1e-5)
    assert window.y_mask.all(dim=1).tolist() == window.is_target.tolist() == [False, False, True, True]


def test_edges_follow_the_flow(parts):
    graph = parts[0].graph
    lags = dict(zip(map(tuple, graph.edge_index.T.tolist()), graph.edge_lag.tolist(), strict=True))
    assert (lags[0, 2], lags[1, 3], lags[0, 1]) == (120, 300, 0)
    assert (2, 0) not in lags


def test_parts_share_no_label_and_feed_a_pyg_layer(parts):
    assert [(part[0].origin.item(), part[-1].origin.item()) for part in parts] == [(0, 133), (140, 153), (160, 193)]
    batch = next(iter(DataLoader(parts[0], batch_size=5)))
    assert GCNConv(8, 6)(batch.x, batch.edge_index, batch.edge_weight).shape == batch.y.shape == (20, 6)
