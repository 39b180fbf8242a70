"""Advice is judged by what the true plant would do with it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph import Adviser, Refusal, StgraphError
from stgraph.control.manipulated import ManipulatedVariable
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
    advice = trained(history).advise(history, "level=100..102")
    assert outcome(history, advice)[5:12] == pytest.approx(101, abs=0.7)


@pytest.mark.parametrize(
    ("goal", "method"),
    [
        *((f"level={band}", "optimiser") for band in ("95..105", "..104", "99.9..", "90..100.1")),
        ("level=99..120", "policy"),
    ],
)
def test_nothing_moves_when_the_goal_is_met(goal, method):
    history = tank_history(300).assign(valve=lambda rows: rows["valve"].where(rows.index < 270, 50))
    advice = limited().advise(
        history.assign(level=history["level"].where(history.index < 275, 100)), goal, method=method
    )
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
    assert advice.plan["valve"].max() == pytest.approx(HISTORY["valve"].quantile(0.975), abs=0.1)
    assert "valve is kept within" in str(advice)
    assert not advice.reached
    assert "does not meet" in str(advice)


def with_stops(share):
    stopped = HISTORY.index % 100 < 100 * share
    return HISTORY.assign(valve=HISTORY["valve"].mask(stopped, 0), level=HISTORY["level"].mask(stopped, 0))


def as_in_format_2(model):
    state = model.forecaster.what_if.state_dict()
    model.forecaster.what_if.load_state_dict({name: value for name, value in state.items() if name != "normal"})
    return model


@pytest.mark.parametrize(("share", "method"), [(0.01, "optimiser"), (0.2, "optimiser"), (0.2, "policy")])
def test_stops_do_not_widen_normal_running(share, method):
    model = trained(with_stops(share))
    history = HISTORY[:300] if method == "policy" else STEADY
    assert 40 < model.advise(history, "level=10..20", method=method).plan["valve"].min() < 45
    assert 38 < as_in_format_2(model).advise(STEADY, "level=10..20").plan["valve"].min() < 45


def test_a_range_takes_the_place_of_normal_running_as_far_as_the_model_has_seen():
    history = HISTORY.assign(valve=HISTORY["valve"].mask(HISTORY.index.isin(range(300, 312)), 70))
    history["level"] = true_level(history[:0], history["valve"]) + np.random.default_rng(0).normal(0, 0.2, 800)
    assert trained(history).advise(STEADY, "level=134..136").plan["valve"].max() < 60
    model = trained(history, sensors={"valve": {"range": [0, 100]}})
    assert model.advise(STEADY, "level=134..136").reached
    assert model.advise(STEADY, "level=190..200").plan["valve"].max() < 73.1


def test_a_control_outside_normal_running_is_named_and_goes_no_further():
    model, high = trained(), STEADY.assign(valve=63.0, level=126.0)
    for goal in ("level=140..", "level=120..130"):
        advice = model.advise(high, goal)
        assert (advice.plan["valve"] == 63).all()
        assert "valve stands outside normal running" in str(advice)
    assert outcome(high, model.advise(high, "level=110..112"))[-1] == pytest.approx(111, abs=1)


def test_a_weak_control_makes_one_small_move():
    history = tank_history(3000)
    noise = np.random.default_rng(0).normal(0, 1, 3000)
    history["level"] = 100 + 0.03 * (history["level"] - 100) + noise
    advice = trained(history).advise(STEADY, "level=105..")
    assert 50 < advice.plan["valve"].min() == advice.plan["valve"].max() < 55
    assert "moved only a little" in str(advice)


def test_every_targets_change_is_shown_in_its_unit():
    history = HISTORY.assign(outlet_temp=HISTORY["outlet_temp"] - 0.1 * (HISTORY["level"] - 100))
    advice = trained(history, sensors={"outlet_temp": {"unit": "°C"}}).advise(STEADY, "level=109..111")
    rise = outcome(STEADY, advice)[5] - 100
    assert advice.effects["change"].to_dict() == pytest.approx({"level": rise, "outlet_temp": -0.1 * rise}, abs=0.3)
    assert f"outlet_temp: {advice.effects['change']['outlet_temp']:.3g} °C" in str(advice)


def test_a_target_that_rests_at_its_valid_limit_can_be_raised_and_is_never_shown_beyond_it():
    history = HISTORY.assign(level=HISTORY["level"].clip(85))
    model, low = trained(history, sensors={"level": {"valid": [85, 200]}}), STEADY.assign(valve=41.0, level=85.0)
    advice = model.advise(low, "level=95..100")
    assert advice.reached
    assert min(advice.held["level"].min(), advice.effects["held"]["level"]) >= 85


def test_a_goal_that_is_barely_met_moves_nothing_while_another_is_pursued():
    history = HISTORY.assign(bypass=tank_history(seed=1)["valve"], outlet_temp=tank_history(seed=1)["level"])
    model, now = trained(history, **TWO_VALVES), STEADY.assign(bypass=50.0, outlet_temp=100.0)
    advice = model.advise(now, ["level=99.9..", "outlet_temp=104..106"])
    assert advice.reached
    assert 52 < advice.plan["bypass"].iloc[-1] < 53
    assert (advice.plan["valve"] == 50).all()


def test_an_unfamiliar_setting_may_stay_but_not_go_further():
    valve = ManipulatedVariable("valve", (0, 100), (40, 60), 5)
    assert valve.limited(70.0, np.array([70, 80, 50, 50.004])).tolist() == [70, 70, 65, 60]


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
