"""The bridge, against the real PyG Temporal."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import stgraph
from stgraph.data import temporal
from stgraph.plant.prior import physical_prior
from tests.chains import chain_graph, network, random_batch
from tests.plants import tank, tank_history

SERIES = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=0)
WINDOWS = np.lib.stride_tricks.sliding_window_view(SERIES, 4, axis=0)
EDGES, WEIGHTS = np.array([[0, 1, 2], [1, 2, 2]]), np.array([8.0, 2.0, 1.0])


def signal(features, edges=EDGES, weights=WEIGHTS):
    return temporal.package().StaticGraphTemporalSignal(edges, weights, list(features), [None] * len(features))


def test_a_recording_becomes_signals_that_its_cells_and_its_splitter_take():
    history = tank_history(200)
    history.loc[[20, 24], "level"] = np.nan
    training, _, test = stgraph.to_temporal(stgraph.read(tank(), history))
    snapshot, level = training[20], history.level[:140]
    expected = ((level - level.mean()) / level.std(ddof=0)).fillna(0)
    np.testing.assert_allclose(snapshot.y[2], expected[21:27], atol=1e-5)
    np.testing.assert_allclose(snapshot.x[2, :-1], expected[13:20], atol=1e-5)
    assert snapshot.mask[2].tolist() == [1] * 7 + [0]
    assert snapshot.y_mask[2].tolist() == [1, 1, 1, 0, 1, 1]
    assert [0, 2] in snapshot.edge_index.T.tolist()
    first, second = temporal.package().temporal_signal_split(test, 0.5)
    assert [int(each.origin) for part in (first, second) for each in part] == list(range(160, 194))
    assert temporal.package().GConvGRU(8, 5, 2)(snapshot.x, snapshot.edge_index, snapshot.edge_attr).shape == (4, 5)


@pytest.mark.parametrize(
    ("features", "feature"),
    [
        (SERIES, None),
        (SERIES[..., None], None),
        (WINDOWS, None),
        (np.stack([-SERIES, SERIES], axis=2), 1),
        (np.stack([WINDOWS, 0 * WINDOWS], axis=2), None),
        (np.stack([0 * WINDOWS, WINDOWS], axis=2), 1),
    ],
)
def test_a_signal_in_any_layout_gives_back_its_series(features, feature):
    _, recording = stgraph.from_temporal(signal(features), "5min", 4, 2, feature=feature)
    np.testing.assert_allclose(recording.measured, SERIES)


def test_the_prior_keeps_the_edges_direction_and_the_ratios_of_their_weights():
    _, recording = stgraph.from_temporal(signal(WINDOWS), "5min", 4, 2, sensors=["NO", "010", "b"])
    prior = physical_prior(recording.plant)
    assert recording.plant.sensors == ["NO", "010", "b"]
    assert prior[0, 1] == pytest.approx(np.exp(-1))
    assert prior[0, 1] / prior[1, 2] == pytest.approx(4)
    assert not np.tril(prior, -1).any()


def test_its_signal_and_its_cell_go_through_the_benchmark():
    plant, recording = stgraph.from_temporal(signal(WINDOWS, weights=None), "5min", 4, 2)
    result = stgraph.benchmark(plant, recording, models=["last", "pygt-tgcn"], overrides={"trainer.max_steps": 5})
    assert np.isfinite(result.leaderboard.set_index("model").loc["pygt-tgcn", "mae"])


@pytest.mark.parametrize(
    ("changes", "arguments", "words"),
    [
        ({"features": np.stack([-SERIES, SERIES], axis=2)}, {}, "say which is the reading"),
        ({}, {"feature": 4}, "no feature 4"),
        ({}, {"sensors": ["a", "a", "b"]}, "3 nodes"),
        ({}, {"step": "event"}, "evenly spaced"),
        ({"edges": EDGES + 1}, {}, "outside 0 to 2"),
        ({"weights": -WEIGHTS}, {}, "not negative"),
        ({"features": []}, {}, "with snapshots"),
        ({"features": [None]}, {}, "no features"),
    ],
)
def test_a_signal_that_cannot_be_read_says_why(changes, arguments, words):
    with pytest.raises(stgraph.StgraphError, match=words):
        stgraph.from_temporal(
            signal(**{"features": WINDOWS} | changes), **{"step": "5min", "window": 4, "horizon": 2} | arguments
        )


@pytest.mark.parametrize(
    ("name", "unbatched"),
    [
        ("dcrnn", "DCRNN"),
        ("gconv-gru", "GConvGRU"),
        ("gconv-lstm", "GConvLSTM"),
        ("gc-lstm", "GCLSTM"),
        ("tgcn", "TGCN"),
    ],
)
def test_a_batch_gives_what_the_packages_cell_gives_one_snapshot_at_a_time(name, unbatched):
    graph = chain_graph(5, window=3)
    model, window = network(f"pygt-{name}", graph, units=4), torch.randn(2, 3, 5, 2)
    cell = getattr(temporal.package(), unbatched)(2, 4, *[] if name == "tgcn" else [2])
    cell.load_state_dict(model.cell.state_dict())
    for ours, rows in zip(model.encode(window), window, strict=True):
        state = ()
        for row in rows:
            state = cell(row, model.edge_index, model.edge_weight, *state)
            state = state if isinstance(state, tuple) else (state,)
        torch.testing.assert_close(ours, state[0])
    past = (batch := random_batch(graph, 1)).past.requires_grad_()
    assert torch.autograd.grad(model(batch)[..., -1].sum(), past)[0][..., -2].any(), "the line's end hears nothing"


def test_the_core_imports_neither_extra_and_says_how_to_install_the_bridge():
    script = """
import sys, stgraph.models.registry as registry
[registry.model_class(name) for name in registry.MODELS]
assert not {"torch_geometric_temporal", "pennylane", "dask", "chronos"} & set(sys.modules)
sys.modules["torch_geometric_temporal"] = None
sys.modules["stgraph.data.temporal"].package()
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.strip().endswith(f"needs torch_geometric_temporal; {temporal.INSTALL}")
