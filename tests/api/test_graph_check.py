import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import stgraph
from stgraph.evaluation.graph_check import GraphCheck, Outcome
from stgraph.plant.binding import bind
from stgraph.plant.rewiring import with_edges_reversed
from tests.plants import tank, tank_history


class Relay(stgraph.Model):
    """Each target is forecast to be what its declared source was one lag before, or else to stay."""

    uses_graph, uses_controls = True, False

    def forward(self, batch):
        graph, forecast = self.graph, batch.past[:, -1:].repeat(1, self.graph.horizon, 1)
        for edge in graph.edge_declared.nonzero()[:, 0]:
            source, target = graph.edge_index[:, edge]
            steps = torch.arange(graph.horizon) - int(graph.edge_lag_steps[edge])
            forecast[..., target] = batch.past[:, steps.clamp(max=-1), source]
        return forecast[..., graph.targets]


def check(edge, **options):
    graph = nx.DiGraph([(*edge, {"lag": 5})], step="1min", window=8, horizon=3)
    return stgraph.benchmark(graph, tank_history(1500), ["ridge", Relay], graph_check=True, **options)


def test_a_true_graph_helps_in_the_terminal_the_table_and_the_page(tmp_path):
    result = check(["inlet_temp", "outlet_temp"], out=tmp_path)
    table = pd.read_csv(tmp_path / "graph_check.csv").set_index("graph")
    assert list(table["verdict"][1:]) == ["declared is better"] * 2
    assert table["relative_mae"]["none"] == pytest.approx(1)  # without an edge it repeats the last value
    assert table["relative_mae"]["declared"] == pytest.approx(result.leaderboard["relative_mae"][1])
    for text in (str(result), (tmp_path / "report.html").read_text(), result._repr_html_()):
        assert "Your graph helps Relay. Reversing it harms Relay." in text
        assert "among them 1 of your 1." in text
        assert "do not use the graph: ridge" in text


def test_a_backwards_graph_is_called_that():
    headline = check(["outlet_temp", "inlet_temp"]).graph_verdict.headline
    assert headline.startswith("Your graph does harm")
    assert "check which way your edges point" in headline


@pytest.mark.parametrize(
    ("gains", "noise", "verdict"),
    [([0.1], 0.1, "declared is better"), ([0.01], 0.001, "tie"), ([0.05], 5, "tie"), ([0.3, -0.05], 0.1, "tie")],
)
def test_a_small_or_uncertain_difference_is_a_tie(gains, noise, verdict):
    rest = np.ones((len(gains), 500))
    losses = rest - np.array(gains)[:, None] + np.random.default_rng(0).normal(0, noise, rest.shape)
    result = GraphCheck({"mine": {"declared": Outcome(losses, []), "none": Outcome(rest, [])}}, {}, 1, [])
    assert result.table["verdict"][1] == verdict
    assert result.headline.startswith("A tie") == (verdict == "tie")


def test_reversing_turns_every_link_of_chains_and_stages():
    edges = [{"chain": ["*_temp"], "lag": 3, "weight": 2}, {"from": "feed", "to": "tank", "sign": "negative"}]
    plant = bind(tank(edges=edges), list(tank_history(9))[1:])
    turned = {(link.target, link.source, link.lag, link.sign, link.weight) for link in with_edges_reversed(plant).links}
    assert turned == {(link.source, link.target, link.lag, link.sign, link.weight) for link in plant.links}


@pytest.mark.parametrize(
    ("plant", "models", "words"), [(tank(), "last,ridge", "uses the graph"), (tank(edges=[]), Relay, "no `edges`")]
)
def test_a_check_that_could_show_nothing_is_refused(plant, models, words):
    with pytest.raises(stgraph.StgraphError, match=words):
        stgraph.benchmark(plant, tank_history(200), models, graph_check=True)
