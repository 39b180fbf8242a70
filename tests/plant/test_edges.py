from datetime import timedelta

import pytest

from stgraph.errors import StgraphError
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.plant.prior import physical_prior
from tests.plants import tank

SENSORS = ["valve", "inlet_temp", "level", "outlet_temp"]


@pytest.mark.parametrize("step", ["30s", "event"])
@pytest.mark.parametrize(("lag", "seconds"), [(3, 90), ("3", 90), (3.0, 90), ("3 steps", 90), (0, 0), ("3s", 3)])
def test_a_lag_is_a_duration_or_a_number_of_steps(step, lag, seconds):
    file = PlantFile.parse(tank(step=step, edges=[{"from": "valve", "to": "level", "lag": lag}]).content())
    assert bind(file, SENSORS, timedelta(seconds=30)).links[0].lag == seconds


@pytest.mark.parametrize("wrong", [{"lag": 1.5}, {"lag": -1}, {"weight": 0}, {"weight": "nan"}, {"weight": "big"}])
def test_a_bad_lag_or_weight_is_refused(wrong):
    with pytest.raises(StgraphError, match=f"{next(iter(wrong))}: "):
        tank(edges=[{"from": "valve", "to": "level"} | wrong])


@pytest.mark.parametrize("weights", [(1, 0.5, 0.2), (10, 5, 2)])
def test_weights_multiply_along_a_path_of_the_prior(weights):
    def prior(weights):
        edges = [{"chain": SENSORS[n : n + 2], "lag": 1, "weight": weight} for n, weight in enumerate(weights)]
        return physical_prior(bind(tank(edges=edges), SENSORS))

    assert prior(weights)[0] / prior([1, 1, 1])[0] == pytest.approx([1, 1, 0.5, 0.1])
