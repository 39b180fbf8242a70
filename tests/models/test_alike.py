"""Which sensors and edges are taken to be alike."""

import numpy as np
import pytest

from stgraph.data.batch import PlantGraph
from stgraph.data.scaler import Scaler
from stgraph.models.alike import kinds
from stgraph.models.gnar import GNAR
from stgraph.models.neighbourhoods import neighbourhoods
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from tests.chains import chain_graph


def graph_of(stages, edges=(), **more):
    """Stages and chains are words; the last sensor is the target."""
    stages = {name: members.split() for name, members in stages.items()}
    names = [sensor for members in stages.values() for sensor in members]
    edges = [{"chain": each.split(), "lag": "2min"} if isinstance(each, str) else each for each in edges]
    content = {"name": "p", "step": "1min", "window": 4, "horizon": 2, "targets": names[-1:]}
    plant = bind(PlantFile.parse(content | {"stages": stages, "edges": edges} | more), names)
    return PlantGraph(plant, plant.links, Scaler(np.zeros(len(names)), np.ones(len(names)), daily=False))


@pytest.mark.parametrize(
    ("stages", "edges", "more", "expected"),
    [
        ({"a": "TI-1 PI-1 TI-2 PI-2 TI-10 PI-10 fan"}, [], {}, ["TI-1 TI-2 TI-10", "PI-1 PI-2 PI-10"]),
        ({"a": "t1 t2 t3 t4"}, [], {"sensors": {"t2": {"unit": "bar"}}}, ["t1 t3 t4"]),
        ({"a": "t1 t2 t3 t4"}, [], {"controls": ["t1", "t2"]}, []),
        ({"a": "inlet warm soak cool"}, ["inlet warm soak cool"], {}, ["inlet warm soak cool"]),
        ({"a": "gas_valve gas_flow gas_temp"}, ["gas_valve gas_flow gas_temp"], {}, []),
        (
            {"warm": "warm_temp warm_o2", "soak": "soak_o2 soak_temp", "cool": "cool_temp cool_o2"},
            [],
            {},
            ["warm_temp soak_temp cool_temp", "warm_o2 soak_o2 cool_o2"],
        ),
        ({"a": "x1 x2", "b": "x3 x4", "c": "x5 x6"}, [], {}, ["x1 x3 x5", "x2 x4 x6"]),
        ({"a": "ash bed", "b": "cap dam", "c": "eye fog"}, [], {}, ["ash cap eye", "bed dam fog"]),
    ],
)
def test_kinds_come_from_names_units_stages_and_edges(stages, edges, more, expected):
    assert [" ".join(kind) for kind in kinds(graph_of(stages, edges, **more).plant)] == expected


def test_a_relation_means_the_same_at_every_zone():
    heaters = [{"from": f"h{n}", "to": f"t{n}", "lag": "1min"} for n in range(6)]
    graph = graph_of({"heat": "h0 h1 h2 h3 h4 h5", "line": "t0 t1 t2 t3 t4 t5"}, ["t0 t1 t2 t3 t4 t5", *heaters])
    found = neighbourhoods(graph, hops=2)
    meanings = {
        (each.relation, each.target - each.route.source, each.route.lag) for each in found.edges if each.target > 5
    }
    assert meanings == {(0, 0, 1), (1, 6, 1), (2, 1, 2), (3, 2, 4)}


def test_branches_that_join_are_averaged_by_their_weights():
    joins = [{"from": f"t{n}", "to": "t5", "lag": "2min", "weight": weight} for n, weight in ((2, 1), (4, 3))]
    found = neighbourhoods(graph_of({"line": "t0 t1 t2 t3 t4 t5"}, ["t0 t1 t2", "t3 t4", *joins]), hops=1)
    assert {each.route.source: each.share for each in found.edges if each.target == 5} == {5: 1, 2: 0.25, 4: 0.75}


@pytest.mark.parametrize(
    ("edges", "shares"),
    [(["t0 t1 t2 t3"], True), ([], False), ([{"from": "fan", "to": "t*", "lag": "1min"}], False)],
)
def test_there_is_something_to_share_only_where_a_structure_repeats(edges, shares):
    assert GNAR.shares_on(graph_of({"air": "fan", "line": "t0 t1 t2 t3"}, edges)) == shares


def test_the_edges_grow_in_step_with_a_chain():
    counts = [len(neighbourhoods(chain_graph(nodes), hops=6).edges) for nodes in (50, 100, 150)]
    assert np.diff(counts).tolist() == [7 * 50] * 2
