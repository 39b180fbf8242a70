"""How far and how fast advice may move a control."""

import numpy as np
import pytest

from stgraph import Adviser, Refusal
from stgraph.control.manipulated import ManipulatedVariable
from tests.advised import HISTORY, STEADY, limited, outcome, plain, trained, with_bypass, with_gain
from tests.steered import true_level


def test_a_loosely_known_gain_is_tried_in_modest_steps_and_each_must_settle_first():
    models = [with_gain(plain(), "valve", "level", low=2 - radius, high=2 + radius) for radius in (0.1, 0.7, 1.4)]
    sure, loose, looser = (each.advise(STEADY, "level=200..").plan["valve"].max() - 50 for each in models)
    assert 0 < 2 * looser < loose < sure / 3
    adviser, valve = Adviser(models[1].forecaster, "level=200.."), np.full(40, 50.0)
    for _ in range(10):
        advice = adviser.advise(
            plain().read(HISTORY[: len(valve)].assign(valve=valve, level=true_level(HISTORY[:0], valve)))
        )
        valve = np.append(valve, advice.setpoints["valve"])
    assert valve[44] == pytest.approx(50 + loose)
    assert valve[-1] == pytest.approx(50 + 2 * loose)
    assert "The gain of valve is loosely known" in str(advice)


def test_every_plan_keeps_to_the_limits():
    rng, recording = np.random.default_rng(0), limited().read(HISTORY)
    for row, low in zip(rng.integers(20, 800, 30), rng.uniform(60, 140, 30), strict=True):
        advice = limited().advise(recording[:row], {"level": (low, low + 2)})
        now, plan = HISTORY["valve"][row - 1], advice.plan["valve"].to_numpy()
        assert abs(np.diff(plan, prepend=now)).max() <= 1.5 + 1e-9
        must_return = (abs(now - np.clip(now, 45, 56)) - 1.5 * np.arange(1, 7)).clip(0)
        assert abs(plan - plan.clip(45, 56)) == pytest.approx(must_return)


def test_a_goal_beyond_what_was_seen_is_approached_and_said_to_be_missed():
    advice = plain().advise(STEADY, "level=200..210")
    assert advice.plan["valve"].max() == pytest.approx(HISTORY["valve"].quantile(0.975), abs=0.1)
    assert "valve is kept within" in str(advice)
    assert not advice.reached
    assert "does not meet" in str(advice)


def with_stops(share):
    stopped = HISTORY.index % 100 < 100 * share
    return HISTORY.assign(valve=HISTORY["valve"].mask(stopped, 0), level=HISTORY["level"].mask(stopped, 0))


@pytest.mark.parametrize(("share", "method"), [(0.01, "optimiser"), (0.2, "optimiser"), (0.2, "policy")])
def test_stops_do_not_widen_normal_running(share, method):
    model = trained(with_stops(share))
    history = HISTORY[:300] if method == "policy" else STEADY
    assert 40 < model.advise(history, "level=10..20", method=method).plan["valve"].min() < 45


def test_a_range_takes_the_place_of_normal_running_as_far_as_the_model_has_seen():
    history = HISTORY.assign(valve=HISTORY["valve"].mask(HISTORY.index.isin(range(300, 312)), 70))
    history["level"] = true_level(history[:0], history["valve"]) + np.random.default_rng(0).normal(0, 0.2, 800)
    assert trained(history).advise(STEADY, "level=134..136").plan["valve"].max() < 60
    model = trained(history, sensors={"valve": {"range": [0, 100]}})
    assert model.advise(STEADY, "level=134..136").reached
    assert model.advise(STEADY, "level=190..200").plan["valve"].max() < 73.1


def test_a_control_outside_normal_running_is_named_and_goes_no_further():
    model, high = plain(), STEADY.assign(valve=63.0, level=126.0)
    for goal in ("level=140..", "level=120..130"):
        advice = model.advise(high, goal)
        assert (advice.plan["valve"] == 63).all()
        assert "valve stands outside normal running" in str(advice)
    assert outcome(high, model.advise(high, "level=110..112"))[-1] == pytest.approx(111, abs=1)


def test_an_unfamiliar_setting_may_stay_but_not_go_further():
    valve = ManipulatedVariable("valve", (0, 100), (40, 60), 5)
    assert valve.limited(70.0, np.array([70, 80, 50, 50.004])).tolist() == [70, 70, 65, 60]


def test_a_computed_control_follows_the_plan_and_keeps_to_its_limits():
    total = {"derived": {"sum": ["valve", "bypass"]}, "range": [90, 103], "max_change": 2}
    stages, controls = {"feed": ["valve", "bypass", "total", "inlet_temp"]}, ["valve", "bypass", "total"]
    model = trained(with_bypass(), stages=stages, controls=controls, sensors={"total": total})
    now = STEADY.assign(bypass=50.0)
    totals = model.advise(now, "level=115..117").plan.eval("valve + bypass")
    assert 101.5 < totals.max() <= 103
    assert abs(np.diff(totals, prepend=100)).max() <= 2 + 1e-9
    with pytest.raises(Refusal, match="total is computed"):
        model.advise(now, "level=99..101", "total")


def test_a_plan_that_a_computed_control_slows_down_still_comes_to_rest_without_passing_its_aim():
    total = {"derived": {"sum": ["valve", "bypass"]}, "max_change": 0.5}
    stages, controls = {"feed": ["valve", "bypass", "total", "inlet_temp"]}, ["valve", "bypass", "total"]
    model = trained(with_bypass(), stages=stages, controls=controls, sensors={"total": total})
    for level, end in ((110, 52.5), (103, 51.5)):
        valve = model.advise(STEADY.assign(bypass=50.0), {"level": (level, level)}, "valve").plan["valve"]
        assert valve.iloc[-2] == valve.iloc[-1] == pytest.approx(end, abs=0.15)
