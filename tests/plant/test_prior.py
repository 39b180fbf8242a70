import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stgraph.plant.binding import bind
from stgraph.plant.prior import physical_prior
from tests.plants import plant_from

NAMES = list("abcdef")


def prior_of(edges, stages=None, **more):
    file = plant_from("{name: p, step: 1min, window: 1, horizon: 1, stages: {rest: '*'}, targets: a}")
    stages = stages or {f"stage {name}": name for name in NAMES}
    edges = [{"from": source, "to": target, "lag": lag} for source, target, lag in edges]
    plant = bind(file.changed({"stages": stages, "edges": edges} | more), NAMES)
    order = plant.indices(NAMES)
    return physical_prior(plant)[np.ix_(order, order)]


@given(st.dictionaries(st.permutations(NAMES).map(lambda names: tuple(names[:2])), st.integers(0, 4), max_size=12))
def test_the_prior_is_a_gaussian_of_the_shortest_lag(minutes):
    graph = nx.DiGraph()
    graph.add_nodes_from(NAMES)
    graph.add_weighted_edges_from((*pair, 60 * lag) for pair, lag in minutes.items())
    expected = np.zeros((6, 6))
    for source, lags in nx.all_pairs_dijkstra_path_length(graph):
        for target, lag in lags.items():
            expected[NAMES.index(source), NAMES.index(target)] = np.exp(-((lag / 250) ** 2))
    prior = prior_of([(*pair, f"{lag}min") for pair, lag in minutes.items()], sigma="250s")
    assert_allclose(prior, np.where(expected < 1e-3, 0, expected), rtol=1e-6)


def test_stage_mates_are_neighbours_but_shorten_no_path():
    prior = prior_of([("a", "b", "1min"), ("c", "d", "1min")], {"middle": ["b", "c"], "first": "a", "last": "d"})
    assert prior[1, 2] == prior[2, 1] == 1
    assert prior[0, 2] == prior[0, 3] == 0


def test_an_edge_inside_a_stage_replaces_its_neighbourhood():
    prior = prior_of([("a", "b", "1min")], {"one": ["a", "b", "c"]})
    assert 0 < prior[0, 1] < 1
    assert prior[1, 0] == prior[0, 2] == 0


def test_the_default_width_keeps_every_declared_edge_at_any_time_scale():
    fast = prior_of([("a", "b", "1s"), ("b", "c", "2s"), ("c", "d", "60s")])
    assert_allclose(prior_of([("a", "b", "1h"), ("b", "c", "2h"), ("c", "d", "60h")]), fast)
    assert fast[2, 3] > 0.01


def test_a_derived_sensor_follows_its_inputs():
    assert prior_of([], sensors={"c": {"derived": {"sum": ["a", "b"]}}})[:, 2].tolist() == [1, 1, 1, 0, 0, 0]
