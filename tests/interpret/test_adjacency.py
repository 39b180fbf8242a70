import numpy as np
import pytest

import stgraph
from stgraph.interpret.adjacency import adjacency
from stgraph.models.naive import Last
from tests.plants import tank, tank_history


def echo(model, batch):
    """A graph with each sensor's latest reading all along that sensor's row."""
    return {"echo": batch.past[:, -1].mean(dim=0)[:, None] * batch.past.new_ones(model.graph.nodes)}


def test_graphs_are_labelled_and_averaged_over_windows(monkeypatch):
    monkeypatch.setattr("stgraph.interpret.adjacency.CELLS_PER_BATCH", 16 * 30)
    monkeypatch.setattr(Last, "adjacency", echo)
    recording = stgraph.read(tank(), tank_history(300))
    forecaster = stgraph.train(tank(), recording, "last").forecaster
    graphs = adjacency(forecaster, recording[200:])
    assert list(graphs) == ["prior", "echo"]
    assert graphs["prior"].loc["valve", "level"] > 0 == graphs["prior"].loc["level", "valve"]
    expected = forecaster.graph.scaler.standardise(recording.values[200:294]).mean(axis=0)
    np.testing.assert_allclose(graphs["echo"]["level"], expected, atol=1e-5)
    with pytest.raises(stgraph.StgraphError, match="too few rows"):
        adjacency(forecaster, recording[:3])
