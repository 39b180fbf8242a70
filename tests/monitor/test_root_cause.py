import numpy as np
import pytest

import stgraph
from stgraph.data.batch import PlantGraph
from stgraph.identification.process_model import Feedback, ProcessModel
from stgraph.identification.response import Response
from stgraph.monitor.root_cause import RootCauseRanking
from stgraph.plant.binding import bind
from tests.held_level import HELD, held_level
from tests.plants import plant_from, tank, tank_history

PLANT = bind(tank(edges=[{"from": "valve", "to": "outlet_temp", "lag": "1min"}]), tank_history())


def suspects(onsets, responses=(), feedback=(), unexplained=0):
    """Each sensor is abnormal from its onset on, the later ones more so."""
    process = ProcessModel(PLANT, list(responses), [], list(feedback), {})
    ranking = RootCauseRanking(PlantGraph(PLANT, PLANT.links, None), process)
    for row in range(30):
        sizes = np.array(
            [(6 + onsets[name] / 5) * (row >= onsets[name]) if name in onsets else 0 for name in PLANT.sensors]
        )
        ranking.update(sizes * [0, 1, 1, 1], sizes)
    return ranking.rank(unexplained * sizes)


@pytest.mark.parametrize("source", ["valve", "inlet_temp"])
def test_an_identified_response_is_a_route_if_its_dead_time_fits(source):
    onsets = {source: 0, "level": 10}
    assert suspects(onsets)[0] == "level"
    assert suspects(onsets, [Response(source, "level", "identified", dead_time=10)])[0] == source
    assert suspects(onsets, [Response(source, "level", "identified", dead_time=40)])[0] == "level"


def test_a_declared_edge_with_no_effect_is_no_route():
    onsets = {"valve": 0, "outlet_temp": 5}
    assert suspects(onsets)[0] == "valve"
    assert suspects(onsets, [Response("valve", "outlet_temp", "no effect")])[0] == "outlet_temp"


def test_a_control_does_not_explain_a_departure_from_estimates_that_allow_for_it():
    assert suspects({"valve": 0, "outlet_temp": 5}, unexplained=1)[0] == "outlet_temp"


def test_a_control_that_follows_a_reading_is_not_blamed():
    response, loop = Response("valve", "level", "identified", dead_time=1), Feedback("valve", "level", False, True)
    assert suspects({"level": 0, "valve": 1}, [response], feedback=[loop]) == ["level"]


def test_a_leak_that_the_controller_hides_points_to_its_loop():
    model = stgraph.train(plant_from(HELD), held_level(), "last")
    leaking = held_level(600, seed=1, leak=np.clip(np.arange(600) - 300, 0, 200) / 25)
    assert abs(leaking.level[300:] - 100).max() < 2
    assert model.monitor(leaking).events.suspects.iloc[-1][:2] == ["level", "flow"]
