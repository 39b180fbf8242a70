"""Advice is judged by what the true plant would do with it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph import Adviser, Refusal, StgraphError
from stgraph.control.levers import Lever
from tests.plants import QUICK, tank, tank_history
from tests.steered import steered_history, true_level

HISTORY = tank_history()
STEADY = HISTORY[:80].assign(valve=50.0, level=100.0)
TWO_VALVES = {"stages": {"feed": ["valve", "bypass", "inlet_temp"]}, "controls": ["valve", "bypass"]}


def trained(history=HISTORY, name="ridge", **changes):
    return stgraph.train(tank(**changes), history, name, overrides=QUICK)


@cache
def limited():
    return trained(sensors={"valve": {"range": [45, 56], "max_change": 1.5}})


def with_bypass():
    other = tank_history(seed=1)
    return HISTORY.assign(bypass=other["valve"], level=HISTORY["level"] + other["level"] - 100)


def outcome(history, advice):
    return true_level(history, np.pad(advice.plan["valve"], (0, 30), "edge"))


@pytest.mark.parametrize("name", ["ridge", "auto"])
def test_the_plant_ends_in_the_band_and_stays(name):
    advice = trained(name=name).advise(STEADY, "level=108..110")
    level = outcome(STEADY, advice)
    assert advice.reached
    assert ((level[5:] > 108) & (level[5:] < 110)).all()
    assert advice.settled["level"] == pytest.approx(level[-1], abs=0.6)


def test_advice_is_right_where_an_operator_steered_the_history():
    history = steered_history()
    advice = trained(history).advise(history, "level=102..104")
    assert outcome(history, advice)[5:12] == pytest.approx(103, abs=0.7)


@pytest.mark.parametrize("goal", ["level=95..105", "level=..104", "level=90.."])
def test_nothing_moves_when_the_goal_is_safely_met(goal):
    advice = limited().advise(STEADY, goal)
    assert (advice.plan["valve"] == 50).all()
    assert advice.reached
    assert "valve: hold at 50" in str(advice)


def test_moves_are_no_larger_than_the_goal_needs_and_caution_softens_them():
    model = trained()
    brisk, gentle = (model.advise(STEADY, "level=104..120", caution=caution) for caution in (0.03, 3))
    assert 104 < outcome(STEADY, brisk)[-1] < 106
    assert 50 < gentle.setpoints["valve"] < brisk.setpoints["valve"]


def test_every_plan_keeps_to_the_limits():
    rng, recording = np.random.default_rng(0), limited().read(HISTORY)
    for row, low in zip(rng.integers(20, 800, 30), rng.uniform(60, 140, 30), strict=True):
        advice = limited().advise(recording[:row], {"level": (low, low + 2)})
        now, plan = HISTORY["valve"][row - 1], advice.plan["valve"].to_numpy()
        assert abs(np.diff(plan, prepend=now)).max() <= 1.5 + 1e-9
        must_return = (abs(now - np.clip(now, 45, 56)) - 1.5 * np.arange(1, 7)).clip(0)
        assert abs(plan - plan.clip(45, 56)) == pytest.approx(must_return)


def test_a_goal_beyond_what_was_seen_is_approached_and_said_to_be_missed():
    advice = trained().advise(STEADY, "level=200..210")
    assert 59 < advice.plan["valve"].max() < 62.1
    assert not advice.reached
    assert "does not meet" in str(advice)


def test_an_unfamiliar_setting_may_stay_but_not_go_further():
    lever = Lever("valve", (0, 100), (40, 60), 5)
    assert lever.limited(70.0, np.array([70, 80, 50, 50.004])).tolist() == [70, 70, 65, 60]


def test_what_is_planned_for_other_controls_is_made_up_for():
    model, now = trained(with_bypass(), **TWO_VALVES), STEADY.assign(bypass=50.0)
    plan = pd.DataFrame({"bypass": [54.0]})
    advice = model.advise(now, "level=99.5..100.5", "valve", plan=plan)
    assert advice.plan.iloc[-1, 1:].tolist() == pytest.approx([46, 54], abs=0.4)
    assert list(advice.setpoints) == ["valve"]
    with pytest.raises(StgraphError, match="the plan sets bypass"):
        model.advise(now, "level=99..101", plan=plan)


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


def test_the_trained_policy_reaches_the_goal():
    model = trained()
    adviser = Adviser(model.forecaster, "level=103..105")
    adviser.learn_policy(model.read(HISTORY))
    unseen = tank_history(200, seed=5)
    ends = [outcome(unseen[:row], adviser.advise(model.read(unseen)[:row]))[5] for row in range(40, 200, 20)]
    assert abs(np.array(ends) - 104).mean() < 1
    with pytest.raises(Refusal, match="it needs 100"):
        model.advise(STEADY, "level=103..105", method="policy")


def edge(**changes):
    return [{"from": "valve", "to": "level", "lag": "2min"} | changes]


@pytest.mark.parametrize(
    ("history", "changes", "words"),
    [
        (HISTORY, {"horizon": 2}, "after 2 steps, and the horizon is 2"),
        (HISTORY, {"edges": edge(lag="9min")}, "after 9 steps, and the horizon is 6"),
        (HISTORY.assign(valve=HISTORY["valve"].shift(-5).ffill()), {"edges": []}, "after 7 steps"),
        (HISTORY.assign(valve=50.0), {}, "valve never moved"),
        (HISTORY.assign(valve=tank_history(seed=3)["valve"]), {}, "no clear effect of valve on level"),
        (HISTORY, {"edges": edge(sign="negative")}, "level rises when valve is raised"),
        (HISTORY.assign(valve=np.where(HISTORY["valve"] > 50, "open", "shut")), {}, "switches between states"),
        (HISTORY, {"controls": []}, "has no `controls`"),
        (HISTORY, {"name": "last"}, "takes no notice of controls"),
    ],
)
def test_a_model_that_cannot_support_advice_is_refused(history, changes, words):
    with pytest.raises(Refusal, match=words):
        Adviser(trained(history, **changes).forecaster, "level=99..101")


def test_a_control_that_is_unfit_is_left_alone_unless_it_was_asked_for():
    model = trained(HISTORY.assign(bypass=1.0), **TWO_VALVES)
    assert Adviser(model.forecaster, "level=99..101").controls == ["valve"]
    with pytest.raises(Refusal, match="bypass never moved"):
        Adviser(model.forecaster, "level=99..101", ["valve", "bypass"])


def test_of_many_controls_none_is_moved_for_an_effect_that_it_has_by_chance():
    idle = {f"idle{n}": tank_history(seed=n)["valve"] for n in range(1, 25)}
    model = trained(HISTORY.assign(**idle), stages={"elsewhere": list(idle)}, controls=["valve", *idle])
    assert Adviser(model.forecaster, "level=99..101").controls == ["valve"]


def test_the_summary_tells_of_an_overshoot():
    advice = limited().advise(STEADY, "level=104..105")
    plan = advice.plan.assign(valve=[52, 55, 54, 53, 53, 53])
    assert "from 50 to 52 now, and by way of 55 to 53 by the end" in str(replace(advice, plan=plan))


def test_a_stopped_plant_and_stale_readings_are_refused():
    model, recent = trained(stopped=[{"when": "inlet_temp", "below": 20}]), STEADY.index > 60
    for sensor, value, words in [
        ("inlet_temp", 0, "the plant is stopped"),
        ("level", np.nan, "level has had no reading"),
        ("valve", np.nan, "valve has had no reading"),
    ]:
        with pytest.raises(Refusal, match=words):
            model.advise(STEADY.assign(**{sensor: STEADY[sensor].mask(recent, value)}), "level=99..101")


@pytest.mark.parametrize(
    ("given", "words"),
    [({"move": "valv"}, "'valve'"), ({"method": "pid"}, "no method"), ({"caution": 0}, "above zero")],
)
def test_a_mistake_is_named(given, words):
    with pytest.raises(StgraphError, match=words):
        limited().advise(STEADY, "level=99..101", **given)
