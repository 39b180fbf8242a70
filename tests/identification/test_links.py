import numpy as np
import pandas as pd
import pytest
import torch

import stgraph
from stgraph.data.scaler import Scaler
from stgraph.identification.cross_correlation import LaggedProducts
from stgraph.identification.links import estimate_links, link_search, nominal_links
from tests.plants import plant_from, tank, tank_history
from tests.random_plants import random_plant, recovery


def found(recording):
    names = recording.plant.sensors
    drivers = link_search(recording, Scaler.fit(recording), nominal_links(recording)).drivers()
    return [(names[each.source], names[each.target], each.lag) for each in drivers]


@pytest.mark.parametrize(("max_lag", "share"), [(0, 1), (5, 0.9), (16, 0.05)])
def test_lagged_products_match_a_plain_loop(max_lag, share):
    rng = np.random.default_rng(0)
    run = np.cumsum(rng.random(400) < 0.02)
    start, signals = np.searchsorted(run, run), rng.normal(size=(3, 400)).astype(np.float32)
    chosen = [np.flatnonzero(rng.random(400) < share) for _ in range(2)]
    series = [(rows, rng.normal(size=len(rows)).astype(np.float32)) for rows in chosen]
    correlate = LaggedProducts(series, start, max_lag)
    products = correlate(torch.tensor(signals.T[correlate.needed]))
    for (rows, values), ours in zip(series, products.unbind(dim=1), strict=True):
        expected = [signals[:, np.maximum(rows - lag, start[rows])] @ values for lag in range(max_lag + 1)]
        np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize("seed", [11, 12])
def test_the_links_of_a_random_plant_are_found_with_their_lags(seed):
    plant, history, truth = random_plant(seed)
    true, timed = recovery(found(stgraph.read(plant, history)), truth)
    assert true >= 0.9
    assert timed >= 0.85


def test_unrelated_drifting_sensors_get_no_links():
    plant, history, _ = random_plant(0, sensors=8, rows=3000)
    history.iloc[:, :8] = np.random.default_rng(1).normal(size=(3000, 8)).cumsum(axis=0)
    assert found(stgraph.read(plant, history)) == []


def test_unknown_lags_are_estimated_and_declared_ones_kept():
    edges = [
        {"from": "inlet_temp", "to": "outlet_temp", "lag": "unknown"},
        {"from": "valve", "to": "level", "lag": "9min"},
    ]
    recording = stgraph.read(tank(edges=edges), tank_history())
    lags = {link.source: link.lag for link in estimate_links(recording, Scaler.fit(recording)) if link.declared}
    assert lags == {"inlet_temp": 300, "valve": 540}


def test_no_link_leads_into_an_external_sensor_or_into_the_inputs_of_a_derived_one():
    history = tank_history().assign(weather=lambda rows: rows.level.shift(3))
    sensors = {"weather": {"external": True}, "total": {"derived": {"sum": ["inlet_temp", "outlet_temp"]}}}
    edges = [{"from": "tank", "to": "rest", "lag": "unknown"}, {"from": "total", "to": "feed", "lag": "1min"}]
    recording = stgraph.read(tank(stages={"rest": ["weather", "total"]}, sensors=sensors, edges=edges), history)
    links = {(link.source, link.target): link for link in estimate_links(recording, Scaler.fit(recording))}
    assert not [pair for pair in links if pair[1] == "weather"]
    assert not {("total", "inlet_temp"), ("total", "outlet_temp")} & set(links)
    assert links["outlet_temp", "total"].lag == 0
    assert links["inlet_temp", "outlet_temp"].lag == 300


def test_a_distance_becomes_a_lag_at_the_usual_speed():
    edge = {"from": "inlet_temp", "to": "outlet_temp", "distance": "100m", "speed": "valve"}
    plant = tank(edges=[edge], sensors={"valve": {"unit": "m/min"}})
    (link,) = nominal_links(stgraph.read(plant, tank_history().assign(valve=[0] * 500 + [50] * 300)))
    assert link.lag == pytest.approx(120)


def test_the_real_strand_has_one_to_two_minutes_between_hot_boxes(shared):
    folder = shared / "plants/sinter-strand"
    edges = found(stgraph.read(folder / "plant.yaml", pd.read_csv(folder / "data.csv")[:4000]))
    lags = {(source, target): lag for source, target, lag in edges}
    assert all(2 <= lags[f"wb{box}", f"wb{box + 1}"] <= 4 for box in range(18, 24))


def test_the_gas_furnace_follows_its_gas_rate(shared):
    plant = plant_from("{name: gas, step: 9s, window: 12, horizon: 4, stages: {all: ['*']}, targets: [CO2]}")
    source, target, lag = found(stgraph.read(plant, shared / "exports/gas-furnace.csv"))[0]
    assert (source, target) == ("InputGasRate", "CO2")
    assert 3 <= lag <= 5
