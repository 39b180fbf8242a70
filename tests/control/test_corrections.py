import pytest

import stgraph
from tests.plants import tank, tank_history

HISTORY = tank_history(1500)


@pytest.fixture(scope="module")
def model():
    return stgraph.train(tank(), HISTORY[:1200], "ridge")


def test_a_spike_on_another_sensor_does_not_move_the_setpoint(model):
    spoiled = HISTORY.copy()
    spoiled.loc[1499, "inlet_temp"] += 150
    clean, advised = (model.advise(data, "level=104..105").setpoints["valve"] for data in (HISTORY, spoiled))
    unscreened = stgraph.Adviser(model.forecaster, "level=104..105").advise(model.read(spoiled)).setpoints["valve"]
    assert abs(advised - clean) < abs(unscreened - clean) / 10


def test_a_doubtful_goal_sensor_is_refused(model):
    spoiled = HISTORY.copy()
    spoiled.loc[1499, "level"] += 80
    with pytest.raises(stgraph.Refusal, match="level is in doubt"):
        model.advise(spoiled, "level=104..105")
