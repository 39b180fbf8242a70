"""Plants from dicts, networkx graphs and adjacency tables."""

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stgraph
from stgraph import StgraphError, load_plant
from stgraph.plant.binding import bind
from tests.plants import tank, tank_history

CLOCK = {"step": "1min", "window": 8, "horizon": 6}
SENSORS = ["valve", "inlet_temp", "level", "outlet_temp"]


def bound(file):
    return bind(file, [name for names in file.stages.values() for name in names])


def weights(source):
    return {(link.source, link.target): link.weight for link in bound(load_plant(source, **CLOCK)).links}


def test_a_dict_is_a_plant_file_and_may_hold_other_collections():
    content = tank().content() | {"window": np.int64(8), "targets": pd.Index(SENSORS[2:]), "controls": {"valve"}}
    assert load_plant(content).content() == tank().content()
    assert stgraph.read(content, tank_history(50)).plant.sensors == SENSORS


def test_a_plant_comes_back_from_its_own_graph():
    plant = bound(tank())
    again = bound(load_plant(plant.graph(), **CLOCK))
    for part in ("name", "stages", "targets", "controls", "links"):
        assert getattr(again, part) == getattr(plant, part)


def test_a_graph_may_hold_its_settings_and_overrides_may_give_the_rest():
    graph = nx.DiGraph([("valve", "level", {"lag": 2, "sign": -1, "colour": "red"})], step="1min", controls="valve")
    graph.nodes["level"].update(unit="cm", pos=(0, 1))
    plant = stgraph.read(graph, tank_history(50), overrides=["plant.window=8", "plant.horizon=3"]).plant
    assert (plant.targets, plant.details["level"].unit, plant.horizon) == (["level"], "cm", 3)
    assert [(link.lag, link.sign) for link in plant.links] == [(120, "negative")]


def test_an_undirected_edge_acts_both_ways_and_a_self_loop_is_dropped():
    assert weights(nx.Graph([(0, 1, {"weight": 0.5}), (1, 1)])) == {("0", "1"): 0.5, ("1", "0"): 0.5}


@given(st.integers(0, 1000))
def test_every_form_of_a_table_holds_the_edges_that_networkx_wrote(tmp_path_factory, seed):
    rng, names = np.random.default_rng(seed), [["b", "NO", "010", "a b"], [3, 1, 0, 2]][seed % 2]
    matrix = rng.integers(1, 9, (4, 4)) / 4 * (rng.random((4, 4)) < 0.5) + np.eye(4, k=1)
    graph = nx.from_numpy_array(matrix, create_using=nx.DiGraph, nodelist=names)
    truth = {(str(one), str(other)): weight for one, other, weight in graph.edges.data("weight") if one != other}
    square, listed = nx.to_pandas_adjacency(graph), nx.to_pandas_edgelist(graph)
    path = tmp_path_factory.getbasetemp() / "graph.csv"
    for source in (graph, square, square[::-1], square.reset_index(), listed, pa.table(listed)):
        assert weights(source) == truth
    for table, options in (
        (square, {}),
        (square[::-1], {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "index_label": "from"}),
        (square, {"index": False}),
        (listed, {"sep": "\t"}),
    ):
        table.to_csv(path, **options)
        assert weights(path) == truth
    path.write_text(f"Line 2\n\n{square.to_csv()}")
    assert weights(path) == truth
    np.savetxt(path, matrix, delimiter=",")
    placed = {name: f"column{n + 1}" for n, name in enumerate(map(str, names))}
    assert weights(path) == weights(matrix) == {(placed[a], placed[b]): weight for (a, b), weight in truth.items()}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (tank().content() | {"windw": 3}, "did you mean 'window'"),
        (tank().content() | {"edges": [{"from": "valve", "to": "levl"}]}, "edge valve -> levl: .*did you mean 'level'"),
        ({0: [1]}, "'0' is not a setting"),
        ([("a", "b")], "not list"),
        (nx.DiGraph(), "no nodes"),
        (nx.DiGraph([("a", "b", {"lag": "soon"})]), "edge a -> b: lag: 'soon' is not a duration"),
        (nx.DiGraph([("a", "b", {"lag": 1, "lag_seconds": 9})]), "not both"),
        (nx.DiGraph([("a", "b", {"lag": pd.NA, "Lag_min": 9})]), "edge a -> b has 'Lag_min'"),
        (nx.MultiDiGraph([("a", "b", {"lag": 1}), ("a", "b", {"lag": 2})]), "two different edges"),
        (pd.DataFrame([[0, -1], [0, 0]], ["a", "b"], ["a", "b"]), "-1 from 'a' to 'b'"),
        (pd.DataFrame(0, ["a", "c"], ["a", "b"]), "a row but no column for 'c'"),
        (pd.DataFrame({"from": ["a"], "to": [None]}), "one end"),
        (pd.DataFrame({"from": ["a"], "to": ["b"], "lag (s)": [90]}), "has the column 'lag"),
        (tank_history(50), "Data comes after the plant"),
        (np.ones((2, 3)), "is square"),
    ],
)
def test_a_bad_plant_is_refused_with_its_cause(source, words):
    with pytest.raises(StgraphError, match=words):
        load_plant(source, **CLOCK)


def test_a_graph_without_a_clock_is_told_how_to_give_one():
    with pytest.raises(StgraphError, match=r"window, horizon; add overrides such as plant\.window=12"):
        load_plant(nx.path_graph(3), step="1s")
