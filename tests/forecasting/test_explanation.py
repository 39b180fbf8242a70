import itertools

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.forecasting.contributions import shapley
from tests.learning import drifted, learning_model
from tests.plants import LEVEL_GAIN, tank, tank_history
from tests.services import tank_model

OPEN = pd.DataFrame({"valve": [55.0]})


def steady(rows=100):
    times = pd.date_range("2024-04-01", periods=rows, freq="1min")
    return pd.DataFrame({"time": times, "valve": 50.0, "inlet_temp": 80.0, "level": 100.0, "outlet_temp": 60.0})


def test_shapley_values_of_a_game_of_pairs_are_those_of_every_order():
    weights = np.random.default_rng(0).normal(size=(5, 5))

    def value(present):
        return 3 + np.einsum("ti,ij,tj->t", present * 1.0, weights, present * 1.0)

    ranks = map(np.array, itertools.permutations(range(5)))
    exact = np.mean([np.diff(value(rank < np.arange(6)[:, None]))[rank] for rank in ranks], axis=0)
    base, shares = shapley(value, 5)
    assert base == 3
    np.testing.assert_allclose(shares, exact)


@pytest.mark.parametrize("plan", [None, OPEN])
def test_contributions_add_up_to_the_forecast_change(plan):
    model, data = learning_model(), drifted(800)
    explained = model.explain(data, plan)
    pd.testing.assert_frame_equal(explained.forecast, model.forecast(data, plan))
    change = explained.forecast.forecast - data.iloc[-1][explained.forecast.sensor].to_numpy(float)
    sums = explained.contributions.groupby(["step", "sensor"]).contribution.sum()
    np.testing.assert_allclose(sums, change, atol=1e-9)
    assert "learned online" in set(explained.contributions.kind)


def test_a_step_upstream_and_a_planned_move_get_their_true_effects():
    data = steady()
    data.loc[97:, "inlet_temp"] += 2
    parts = tank_model().explain(data, OPEN).contributions.query("step == 6")
    largest = parts.loc[parts.contribution.abs().groupby(parts.sensor).idxmax()]
    assert largest[["kind", "source"]].to_numpy().tolist() == [["planned move", "valve"], ["sensor", "inlet_temp"]]
    np.testing.assert_allclose(largest.contribution, [5 * LEVEL_GAIN * (1 - 0.5**4), 2 * 0.8 * 0.9**1], rtol=0.2)


@pytest.mark.parametrize("since", [3, 9])
def test_a_driver_gets_only_what_its_move_has_yet_to_do(since):
    data = steady()
    data.loc[99 - since :, "valve"] += 5
    done = 1 - 0.5 ** (data.index - (99 - since) - 1).to_numpy().clip(0)
    data["level"] += 5 * LEVEL_GAIN * done
    parts = tank_model().explain(data).contributions.query("step == 6 and sensor == 'level'")
    left = 5 * LEVEL_GAIN * (1 - done[-1])
    np.testing.assert_allclose(parts.contribution, left * (parts.source == "valve"), atol=0.2)


def test_the_future_of_a_known_input_is_told_from_its_past():
    model = stgraph.train(tank(controls=[], known=["valve"]), tank_history(), "ridge")
    parts = model.explain(steady(), OPEN).contributions.query("step == 6 and sensor == 'level'")
    expected = 5 * LEVEL_GAIN * (1 - 0.5**5) * (parts.kind == "known ahead")
    np.testing.assert_allclose(parts.contribution, expected, atol=0.5)
    assert expected.any()


def test_the_most_alike_episode_is_the_one_that_is_repeated():
    data = tank_history(700)
    data.loc[640:, data.columns[1:]] = data.iloc[200:260, 1:].to_numpy()
    episodes = tank_model().explain(data, data[["valve"]][260:266]).episodes.query("sensor == 'level'")
    first = episodes.query("episode == 1")
    assert set(first.origin) == {data.time[259]}
    np.testing.assert_allclose(first.start + first.change, data.level[260:266])
    assert first.unlikeness.max() < 0.01
    assert episodes.origin.drop_duplicates().sort_values().diff().min() >= pd.Timedelta("12min")


def test_a_short_history_has_no_episode_and_says_so():
    explained = tank_model().explain(steady(9))
    assert explained.episodes.empty
    assert "no earlier episode" in repr(explained)


def test_what_valid_cuts_off_is_named():
    model = stgraph.train(tank(sensors={"level": {"valid": [0, 125]}}), tank_history(), "ridge")
    parts = model.explain(steady(), pd.DataFrame({"valve": [70.0]})).contributions.query(
        "sensor == 'level' and step == 6"
    )
    assert parts.contribution.sum() == pytest.approx(25)
    assert parts.set_index("kind").contribution["valid range"] < -5
