"""The graph models that share weights, on lines of zones."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

import stgraph
from stgraph.forecasting.forecasts import backtest
from stgraph.models.graph_filter import EDGE_TAPS
from stgraph.training.metrics import relative_mae
from tests.chains import chain_graph, network, random_batch
from tests.zone_plants import zone_plant

ROWS = 200
BRIEF = {"trainer": {"max_steps": 2, "final_share": 0}, "lightgbm": {"trees": 3}}


def score(model, history):
    result = backtest(model.forecaster, stgraph.read(model.forecaster.plant.file, history), ROWS)
    return relative_mae(result.forecast, result.actual, result.last)


def trained(layout, name="gnar", overrides=(), **options):
    plant, history = zone_plant(layout, rows=500, **{"zones": 8, "horizon": 6} | options)
    return stgraph.train(plant, history[:ROWS], name, overrides=overrides), history


def test_a_roll_out_carries_a_move_down_the_chain_one_lag_a_zone():
    graph = chain_graph(5, controls=1, window=4, horizon=6)
    model = network("gnar", graph, hops=1)
    model.weights[1:, 1, EDGE_TAPS.index(0)] = 1  # each sensor repeats the move that arrives
    model.weights[1, 2], model.weights[1, 1] = model.weights[1, 1].clone(), 0  # the control is no zone
    batch = random_batch(graph, 2, lookback=model.lookback)
    series = torch.cat([batch.past[:, -2:], torch.zeros(2, 6, 5)], dim=1)
    series[:, 2:, :1] = batch.controls
    for row in range(2, 8):
        series[:, row, 1:] = series[:, row - 1, 1:] + series[:, row - 1, :-1] - series[:, row - 2, :-1]
    torch.testing.assert_close(model(batch), series[:, 2:, 1:], atol=1e-4, rtol=0)


def test_the_true_graph_beats_a_reversed_one_and_only_it_counts_as_a_help():
    (true, history), (backwards, _) = (trained("even", graph=graph) for graph in ("true", "reversed"))
    assert score(true, history) < min(0.7, 0.95 * score(backwards, history))
    helped = [model.forecaster.members[0].model.helped for model in (true, backwards)]
    assert helped[0].all()
    assert not helped[1].any()


def test_zones_that_only_look_alike_get_weights_of_their_own():
    model, history = trained("unlike")
    gnar, with_own = model.forecaster.members[0].model, score(model, history)
    gnar.weights = gnar.kind_weights
    assert with_own < 0.9 * score(model, history)


@pytest.fixture(scope="module")
def auto():
    return trained("speed", "auto", BRIEF, zones=6, horizon=3)


def test_auto_leans_on_it_on_a_short_record_and_leaves_it_out_without_edges(auto):
    assert auto[0].forecaster.weights[-1].min() > 0.4
    alone, _ = trained("speed", "auto", BRIEF, zones=3, horizon=2, graph="none")
    assert [member.recipe.name for member in alone.forecaster.members] == ["ridge", "lightgbm", "lagnet", "var"]


def test_on_a_machine_with_other_levels_the_blend_is_handed_to_the_shared_weights(auto):
    forecaster, history = auto[0].forecaster, auto[1]
    gnar = forecaster.members[-1].model
    batch = forecaster.windows(stgraph.read(forecaster.plant.file, history)).examples(ROWS).batch(forecaster.lookback)
    moved = replace(batch, past=batch.past + torch.tensor([2.0, -2, 2, -2, 2, -2, 0]))
    assert gnar.unfamiliar(batch).mean() < 0.1
    assert gnar.unfamiliar(moved).min() == 1
    ridge_only = replace(forecaster, weights=np.eye(5)[0, :, None].repeat(4, axis=1))
    ridge = forecaster.members[0].model
    expected = 0.2 * ridge(moved.recent(ridge.lookback)) + 0.8 * gnar(moved) - gnar.last(moved)
    torch.testing.assert_close(ridge_only(moved), expected, atol=1e-5, rtol=0)


def test_the_roll_out_exports(tmp_path):
    model, history = trained("even", zones=4, horizon=2)
    model.export(tmp_path / "m.onnx")
    window = history[model.forecaster.plant.sensors].to_numpy()[-model.forecaster.lookback :]
    inputs = {"history": window, "time_of_day": np.zeros(1)}
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)
    np.testing.assert_allclose(found.ravel(), model.forecast(history).forecast, atol=1e-3)
