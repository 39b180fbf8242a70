import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stgraph
from stgraph.simulate.balances import Blast, Smelt
from stgraph.simulate.furnace import REGIMES, TARGET
from stgraph.simulate.registry import create
from tests.simulators import hold, onset, quiet, response


@pytest.fixture(scope="module")
def quarter():
    furnace = create("blast-furnace", {"rows": 13_000})
    return furnace, furnace.history(truth=["hot_metal_temp", "regime"])


@given(st.floats(290, 400), st.floats(100, 240), st.floats(95, 125), st.floats(0.21, 0.29), st.floats(5, 40))
def test_the_carbon_and_oxygen_that_go_in_come_out(coke, coal, direct, oxygen, humidity):
    smelt = Smelt(coke, coal, direct, Blast(6000, oxygen, 1200, humidity))
    volume, *shares = smelt.top_gas(leak=0)
    monoxide, dioxide, hydrogen = (volume / 22.4 * share / 100 for share in shares)
    assert 12 * (monoxide + dioxide) + 45 == pytest.approx(0.87 * coke + 0.78 * coal)
    steam_in = smelt.wind * humidity / 18_000
    steam_out = 0.02 * coal + steam_in - hydrogen
    assert monoxide + 2 * dioxide + steam_out == pytest.approx(26.5 + 2 * smelt.wind * oxygen / 22.4 + steam_in)


@pytest.mark.parametrize(("control", "hours", "gain"), [("coal_rate", 2, 1.6), ("coke_rate", 6, 2.3)])
def test_fuel_heats_the_metal_after_its_delay(control, hours, gain):
    change = response(quiet("blast-furnace"), 120, **{control: 5})
    assert onset(change["hot_metal_temp"]) == 6 * hours
    assert onset(change["hot_metal_temp"], share=0.5) == 6 * (hours + 1)
    assert change["hot_metal_temp"][-1] / 5 == pytest.approx(gain, rel=0.1)
    assert change["silicon"][-1] > 0


def test_the_operator_lets_the_temperature_swing_by_about_fifty_degrees(quarter):
    _, history = quarter
    error = history["true_hot_metal_temp"] - TARGET
    assert 35 < error.abs().max() < 70
    assert abs(error.mean()) < 2
    # Coal is added when the furnace is cold, which is what misleads a model fitted to history.
    assert error.corr(history["coal_rate"].diff(12).shift(-12)) < -0.4


def test_the_regimes_differ_in_volatility_and_their_table_matches_the_rows(quarter):
    furnace, history = quarter
    volatility = history["heat_load"].diff(3).groupby(history["true_regime"]).std()
    assert len(volatility) == 3
    assert volatility.is_monotonic_increasing
    spells = furnace.answers()["regimes"]
    labels = spells["label"].to_numpy()[spells["end"].searchsorted(history["time"])]
    assert list(labels) == [REGIMES[regime] for regime in history["true_regime"]]


def test_the_tap_holes_give_one_good_reading_an_hour(quarter):
    _, history = quarter
    table = stgraph.read("blast-furnace", history).to_frame().set_index("time")
    true = history.set_index("time")["true_hot_metal_temp"].shift(2)
    error = (table["hot_metal_temp"] - true).dropna()
    assert len(error) > 0.99 * len(table)
    assert 3 < error.std() < 4
    assert error.abs().max() < 18  # no bad dip is left


def test_a_rollout_is_the_true_model_stepped_a_plan_at_a_time():
    furnace = create("blast-furnace")
    furnace.history(100)
    twin = furnace.copy()
    plans = np.random.default_rng(0).uniform(80, 260, (3, 40))
    for plan, batched in zip(plans, furnace.rollout({"coal_rate": plans}), strict=True):
        ideal = furnace.ideal()
        assert batched == pytest.approx([hold(ideal, 1, {"coal_rate": coal})["hot_metal_temp"][0] for coal in plan])
    assert furnace.advance() == twin.advance()


def test_the_true_model_is_unbiased_but_does_not_know_the_future():
    furnace, errors = create("blast-furnace"), []
    for _ in range(150):
        expected = furnace.rollout({"coal_rate": [[170.0] * 24]})[0]
        errors.append(hold(furnace, 24, {"coal_rate": 170})["hot_metal_temp"] - expected)
    assert abs(np.mean(errors)) < 0.5
    assert 0.3 < np.std(errors, axis=0)[0] < np.std(errors, axis=0)[-1] / 2
