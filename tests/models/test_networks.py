"""What the five networks have in common, and their agreement with the plain forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import stgraph
from stgraph.nn import kernels, transitions
from stgraph.nn.kernels import diffusion
from stgraph.nn.kernels.product import repeating_shapes
from stgraph.plant.plant import Link
from tests.chains import chain_graph, network, random_batch
from tests.models.plain_networks import plain_agcrn, plain_gwnet, plain_promix
from tests.plants import LEVEL_GAIN, tank, tank_history

NARROW = {"channels": 8, "skip_channels": 16, "end_channels": 16}
SMALL = {"lstm": {"units": 16}, "gru": {"units": 16}, "agcrn": {"units": 8}, "gwnet": NARROW, "promix": NARROW}
PLAIN = {"agcrn": plain_agcrn, "gwnet": plain_gwnet, "promix": plain_promix}
PROMIX_VARIANTS = [
    {"departures": []},
    {"departures": [], "blocks": 2},
    {"mixer": "none"},
    {"mixer": "channels"},
    {"mixer": "attention"},
    {"dynamic_graph": "none"},
    {"dynamic_graph": "dot"},
    {"plan_encoder": "none"},
    {"plan_encoder": "transformer"},
    {"top_k": 3, "rank": 2, "expansion": 2, "hops": 1},
]


def small(name, graph, **settings):
    return network(name, graph, **SMALL[name] | settings)


def assert_agrees_with_plain_form(name, graph, dtype, tolerance, windows=3, **settings):
    model = small(name, graph, **settings | ({} if name == "agcrn" else {"dropout": 0})).to(dtype)
    for parameter in model.parameters():  # off their starting values, at which a swapped gate or gain would not show
        parameter.data += 0.1 * torch.randn_like(parameter)
    batch = random_batch(graph, windows, dtype)
    fast, plain = model(batch) if name == "promix" else model.extrapolate(batch), PLAIN[name](model, batch)
    torch.testing.assert_close(fast, plain, rtol=tolerance, atol=tolerance)
    parameters, direction = list(model.parameters()), torch.randn_like(plain)
    gradients = (torch.autograd.grad(each, parameters, direction, materialize_grads=True) for each in (fast, plain))
    torch.testing.assert_close(*gradients, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("window", [12, 40])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in PLAIN),
        ("agcrn", {"order": 3, "layers": 1}),
        *(("promix", variant) for variant in PROMIX_VARIANTS),
    ],
    ids=str,
)
def test_values_and_gradients_agree_with_the_plain_form(name, settings, window):
    assert_agrees_with_plain_form(name, chain_graph(14, 6, window, 5), torch.float64, 1e-5, **settings)


@pytest.mark.parametrize("name", PLAIN)
def test_a_single_window_agrees_too(name):
    assert_agrees_with_plain_form(name, chain_graph(14, 6), torch.float64, 1e-5, windows=1)


@pytest.mark.parametrize("name", PLAIN)
def test_the_standard_operators_of_a_gpu_agree_too(name, monkeypatch):
    monkeypatch.setattr(kernels, "eager", lambda: False)
    assert_agrees_with_plain_form(name, chain_graph(14, 6), torch.float64, 1e-5)


@pytest.mark.parametrize("name", PLAIN)
def test_the_paths_for_large_plants_agree_too(name, monkeypatch):
    monkeypatch.setattr(diffusion, "MAX_STACKED", 5000)
    monkeypatch.setattr(transitions, "BAND", 2)
    assert_agrees_with_plain_form(name, chain_graph(30, 6), torch.float32, 1e-3)


@pytest.mark.parametrize("name", PLAIN)
def test_products_by_onednn_agree_too(name, monkeypatch, onednn):
    monkeypatch.setattr(transitions, "BAND", 2)
    with repeating_shapes():
        assert_agrees_with_plain_form(name, chain_graph(30, 6), torch.float32, 1e-3)
    assert onednn.called


def test_training_uses_onednn_and_forecasts_do_not(onednn):
    model = stgraph.train(tank(), history := tank_history(200), "gwnet", overrides={"trainer.max_steps": 2})
    assert onednn.called
    onednn.reset_mock()
    model.backtest(history)
    assert not onednn.called


@pytest.mark.parametrize("variant", PROMIX_VARIANTS, ids=str)
def test_no_promix_variant_has_an_idle_parameter(variant):
    graph = chain_graph(14, 3)
    model = small("promix", graph, **variant)
    model(random_batch(graph, 4)).square().sum().backward()
    assert [name for name, each in model.named_parameters() if each.grad is None or not each.grad.any()] == []


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(("nodes", "controls", "window", "horizon"), [(1, 0, 1, 1), (2, 1, 1, 3), (3, 0, 40, 20)])
def test_any_plant_trains_and_the_oldest_row_reaches_the_forecast(name, nodes, controls, window, horizon):
    graph = chain_graph(nodes, controls, window, horizon)
    model, batch = small(name, graph).double(), random_batch(graph, 2, torch.float64)
    model(batch).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    # The clock, since a value would also reach the forecast by way of the window's mean.
    forecast = model.eval()(replace(batch, past_clock=(clock := batch.past_clock.clone().requires_grad_())))
    assert forecast.shape == (2, horizon, nodes - controls)
    assert torch.autograd.grad(forecast.sum(), clock)[0].all()


@pytest.mark.parametrize("name", PLAIN)
def test_exports_with_standard_operators(name):
    graph = chain_graph(12, 2, window=2, horizon=2)
    model, batch = small(name, graph, **{"dilations": [1, 2]} if name == "gwnet" else {}).eval(), random_batch(graph, 2)

    class FromPast(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, past):
            return self.model(replace(batch, past=past))

    program = torch.export.export(FromPast(), (batch.past,))
    assert "mkldnn" not in str(program.graph)
    other = torch.randn_like(batch.past)
    torch.testing.assert_close(program.module()(other), FromPast()(other), rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["lstm", "promix"])
def test_a_setpoint_step_after_a_flat_window_gives_the_plants_gain(name):
    history = tank_history(1500)
    overrides = {f"model.{key}": value for key, value in SMALL[name].items()}
    overrides |= {"trainer.max_steps": 200, "trainer.learning_rate": 0.01}
    model = stgraph.train(tank(), history, name, overrides=overrides)
    flat = model.read(history[:20].assign(valve=50.0, level=100.0))
    steps = np.array([0, 1, -6.0])
    network = replace(model.forecaster, what_if=None)  # without the process model
    level = network.predict(flat, np.tile(50 + steps[:, None, None], (1, 6, 1)))[..., 0] - 100
    settled = 1 - 0.5**4  # six rows on, four after the dead time
    assert level[:, -1] == pytest.approx(LEVEL_GAIN * settled * steps, rel=0.25, abs=0.3)
    assert abs(level[:, :2]).max() < 1


@pytest.mark.parametrize("name", PLAIN)
def test_each_target_of_a_learned_graph_shares_out_a_weight_of_one(name):
    graph = chain_graph(14, 2)
    graphs = small(name, graph).adjacency(random_batch(graph, 3))
    graphs.pop("static_change", None)
    assert list(graphs) == (["static", "dynamic", "mixed"] if name == "promix" else ["static"])
    for matrix in graphs.values():
        torch.testing.assert_close(matrix.sum(dim=0), torch.ones(14))


def test_promixs_gates_start_open_on_the_links_that_the_data_shows_and_not_on_those_declared():
    graph = chain_graph(14)
    graph = replace(graph, links=[*graph.links, Link("s9", "s2", 60, declared=False, strength=0.2)])
    static = small("promix", graph).adjacency(random_batch(graph, 3))["static"].detach().fill_diagonal_(0)
    assert static[9, 2] > 0.3 > 10 * static.diagonal(1).max()
    assert_agrees_with_plain_form("promix", graph, torch.float64, 1e-5)


def test_promixs_static_graph_starts_along_the_flow():
    graph = chain_graph(14)
    graphs = small("promix", graph).adjacency(random_batch(graph, 3))
    assert (graphs["static"].diagonal(1) > 1.5 * graphs["static"].diagonal(-1)).all()
    assert not graphs["static_change"].any()
