"""The papers' other networks: odd plants, export, and the parts that are each one's own."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from stgraph.models.transformer import sinusoids
from tests.chains import chain_graph, network, random_batch

NAMES = ["mlp", "narx", "rnn", "cnn", "lstm-dnn", "lstm-qdi", "dlinear", "transformer", "itransformer"]
NAMES += ["dgcrn", "tggc", "dst-sgnn"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("nodes", "controls", "window", "horizon"), [(1, 0, 1, 1), (2, 1, 1, 3), (3, 0, 31, 5)])
def test_any_plant_and_a_flat_window_give_finite_forecasts_and_gradients(name, nodes, controls, window, horizon):
    graph = chain_graph(nodes, controls, window, horizon)
    model, batch = network(name, graph), random_batch(graph, 2)
    batch.past[0] = 0.7
    forecast, penalty = model.training_forecast(batch)
    (forecast.sum() + penalty).backward()
    assert forecast.shape == (2, horizon, nodes - controls)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("name", ["lstm-qdi", "transformer", "dgcrn", "tggc"])
def test_exports_with_real_standard_operators(name):
    graph = chain_graph(4, 1, window=2, horizon=1)
    model, batch = network(name, graph).eval(), random_batch(graph, 2)

    class FromPast(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, past):
            return self.model(replace(batch, past=past))

    program, other = torch.export.export(FromPast(), (batch.past,)), torch.randn_like(batch.past)
    assert not any(word in str(program.graph) for word in ("complex", "fft", "_transformer_encoder_layer"))
    torch.testing.assert_close(program.module()(other), FromPast()(other), rtol=0, atol=1e-4)


def test_narx_feeds_its_forecasts_back_and_holds_the_other_sensors():
    graph = chain_graph(3, 1, window=6, horizon=4)
    model, batch = network("narx", graph, delays=2), random_batch(graph, 2)
    forecast, past = model.extrapolate(batch), batch.past
    for step in forecast.unbind(1):
        torch.testing.assert_close(model.extrapolate(replace(batch, past=past))[:, 0], step)
        past = torch.cat([past[:, 1:], torch.cat([past[:, -1, :1], step], dim=1)[:, None]], dim=1)


def test_bare_dlinear_is_affine_and_treats_every_target_alike():
    graph = chain_graph(3, 1)
    model, batch = network("dlinear", graph, bare=True), random_batch(graph, 3)
    batch.past[2] = 3 * batch.past[0] - 2 * batch.past[1]
    forecast = model(batch)
    torch.testing.assert_close(forecast[2], 3 * forecast[0] - 2 * forecast[1])
    torch.testing.assert_close(model(replace(batch, past=batch.past[..., [0, 2, 1]])), forecast.flip(-1))
    assert sum(each.numel() for each in model.parameters()) == 2 * (12 * 12 + 12)


def test_positions_are_the_papers_sinusoids():
    table = sinusoids(5, 8)
    np.testing.assert_allclose(table[3, 4:6], [np.sin(3 / 100), np.cos(3 / 100)], rtol=1e-6)


def test_tggc_trains_on_the_forecast_that_it_gives_and_learns_to_rebuild_its_window():
    graph = chain_graph(4, 1, window=4, horizon=2)
    model, batch = network("tggc", graph).eval(), random_batch(graph, 8)
    forecast, first = model.training_forecast(batch)
    torch.testing.assert_close(forecast, model(batch))
    optimiser = torch.optim.Adam(model.backcasts.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        (penalty := model.training_forecast(batch)[1]).backward()
        optimiser.step()
    assert penalty < 0.3 * first


def plain_dgcrn_step(cell, inputs, state, embeddings, prior):
    """One sample, as (node, channel), by the paper's equations. In these graphs columns act on rows."""

    def linear(layer, x):
        return x @ layer.weight.T + layer.bias

    def by_rows(graph):
        return graph / graph.sum(dim=1, keepdim=True)

    def convolve(x, directions):
        terms = [x]
        for graphs in directions:
            hop = x
            for _ in range(2):
                hop = 0.05 * x + 0.95 * sum(graph @ hop for graph in graphs)
                terms.append(hop)
        return torch.cat(terms, dim=1)

    both, fixed = torch.cat([inputs, state], dim=1), [by_rows(prior.T), by_rows(prior)]
    seen = convolve(both, [[each] for each in fixed])
    d1, d2 = (
        torch.tanh(3 * embedding[:, 0].T * linear(c, linear(b, linear(a, seen).sigmoid()).sigmoid()))
        for embedding, (a, _, b, _, c) in zip(embeddings, cell.generator.filters, strict=True)
    )
    dynamic = torch.tanh(3 * (d1 @ d2.T - d2 @ d1.T)).relu() + torch.eye(len(prior))
    directions = [[fixed[0], by_rows(dynamic.T)], [fixed[1], by_rows(dynamic)]]
    reset, keep = linear(cell.gates, convolve(both, directions)).sigmoid().chunk(2, dim=1)
    fresh = linear(cell.candidate, convolve(torch.cat([inputs, reset * state], dim=1), directions)).tanh()
    return keep * state + (1 - keep) * fresh


def test_dgcrn_agrees_with_the_papers_equations():
    graph = chain_graph(5, 1, window=3, horizon=2)
    model, batch = network("dgcrn", graph, units=6, embedding=4).double(), random_batch(graph, 2, torch.float64)
    for sample, forecast in enumerate(model.extrapolate(batch)):
        state, value = torch.zeros(5, 6).double(), torch.zeros(5).double()

        def step(cell, value, clock, state):
            inputs = torch.stack([value, clock.expand(5)], dim=1)
            return plain_dgcrn_step(cell, inputs, state, model.embeddings, graph.prior.double())

        for row, clock in zip(batch.past[sample], batch.past_clock[sample], strict=True):
            state = step(model.encoder, row, clock, state)
        for ours, clock in zip(forecast, batch.future_clock[sample], strict=True):
            state = step(model.decoder, value, clock, state)
            value = state @ model.readout.weight[0] + model.readout.bias
            torch.testing.assert_close(ours, value[1:], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["dgcrn", "tggc"])
def test_the_learned_graph_follows_the_window(name):
    graph = chain_graph(6)
    model, batch = network(name, graph, **{"embedding": 3} if name == "dgcrn" else {}), random_batch(graph, 2)
    first, second = (model.adjacency(batch[n : n + 1])["dynamic"] for n in range(2))
    assert not torch.equal(first, second)
    assert (first >= 0).all()
    assert not (first * first.T).any() if name == "dgcrn" else torch.equal(first, first.T)
