"""Advice is judged by what the true plant would do with it."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph import Adviser, Refusal, StgraphError
from stgraph.control.manipulated import ManipulatedVariable
from stgraph.control.policy import PolicySettings
from tests.plants import QUICK, tank, tank_history
from tests.steered import steered_history, true_level

HISTORY = tank_history()
STEADY = HISTORY[:80].assign(valve=50.0, level=100.0)
TWO_VALVES = {"stages": {"feed": ["valve", "bypass", "inlet_temp"]}, "controls": ["valve", "bypass"]}


def trained(history=HISTORY, name="ridge", **changes):
    return stgraph.train(tank(**changes), history, name, overrides=QUICK)


@cache
def plain():
    return trained()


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
    advice = (plain() if name == "ridge" else trained(name=name)).advise(STEADY, "level=108..110")
    level = outcome(STEADY, advice)
    assert advice.reached
    assert ((level[5:] > 108) & (level[5:] < 110)).all()
    assert advice.settled["level"] == pytest.approx(level[-1], abs=0.6)


def test_a_plan_agrees_with_its_forecast_and_gives_its_reason():
    advice = plain().advise(HISTORY, "level=108..110")
    forecast = plain().forecast(HISTORY, advice.plan).query("sensor == 'level'")["forecast"]
    assert advice.expected["level"].to_numpy() == pytest.approx(forecast, abs=1e-3)
    reason = plain().advise(STEADY, "level=108..110").reason
    said = re.fullmatch(
        r"Raise valve to \S+, because level would otherwise be at (\S+), .* by (\S+) ± [\d.]+\.", reason
    )
    assert list(map(float, said.groups())) == pytest.approx([100, 2], abs=0.3)
    assert plain().advise(STEADY, "level=95..105").reason == "Hold, because level should stay on goal."


def test_a_load_that_training_never_saw_leaves_no_offset():
    adviser, valve = Adviser(plain().forecaster, "level=99..101"), np.full(40, 50.0)
    for _ in range(8):
        rows = HISTORY[: len(valve)].assign(valve=valve, level=true_level(HISTORY[:0], valve) - 6)
        advice = adviser.advise(plain().read(rows))
        valve = np.append(valve, advice.plan["valve"])
    assert rows["level"].iloc[-1] == pytest.approx(100, abs=1)
    assert "below its forecasts" in str(advice)


def with_gain(model, control, target, **changes):
    process = model.forecaster.process_model
    responses = [
        replace(each, **changes) if each is process.response(control, target) else each for each in process.responses
    ]
    return stgraph.TrainedModel(replace(model.forecaster, process_model=replace(process, responses=responses)))


@pytest.mark.parametrize("method", ["optimiser", "policy"])
def test_a_less_certain_gain_gets_a_smaller_move(method, monkeypatch):
    monkeypatch.setattr("stgraph.control.policy.SETTINGS", PolicySettings(steps=20))
    history = pd.concat([HISTORY[:150], STEADY]).assign(time=HISTORY["time"][:230].to_numpy())
    doubtful = with_gain(plain(), "valve", "level", low=1.4, high=2.6)
    sure, unsure = (each.advise(history, "level=105..105", method=method) for each in (plain(), doubtful))
    assert sure.plan["valve"].iloc[-1] == pytest.approx(52.5, abs=0.1)
    share = (unsure.plan["valve"].iloc[-1] - 50) / (sure.plan["valve"].iloc[-1] - 50)
    assert share == pytest.approx(2**2 / (2**2 + (0.6 / 1.645) ** 2), abs=0.01)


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


def test_a_goal_that_another_keeps_out_of_reach_is_not_chased_there_and_back():
    noise = np.random.default_rng(0).normal(0, 0.4, len(HISTORY))
    model = trained(HISTORY.assign(outlet_temp=HISTORY["outlet_temp"].mean() + HISTORY["level"] - 100 + noise))
    now = STEADY.assign(outlet_temp=(usual := HISTORY["outlet_temp"].mean()))
    for room in (1, -0.5):
        advice = model.advise(now, {"level": (110, 111), "outlet_temp": (None, usual + room)})
        assert advice.plan["valve"].max() <= 50 + max(0.8 * room, 0)
        assert "level could come nearer to its goal only at the cost of outlet_temp." in advice.caveats


def test_an_unknown_effect_on_another_goal_does_not_pass_as_harmless():
    model = with_gain(plain(), "valve", "outlet_temp", status="not identified", reason="it is lost in the noise")
    goals = ["level=104..106", "outlet_temp=40..80"]
    with pytest.raises(Refusal, match=r"valve on outlet_temp is not identified .* name it with --move"):
        model.advise(STEADY, goals)
    advice = model.advise(STEADY, goals, "valve")
    assert not advice.reached
    assert "Moving valve may take outlet_temp off goal" in str(advice)
    assert np.isnan(advice.effects["change"]["outlet_temp"])


@cache
def two_valves():
    return trained(with_bypass(), **TWO_VALVES, sensors={"valve": {"cost": 3}, "bypass": {"cost": 1}})


def test_no_more_controls_move_than_the_goal_needs_and_the_surer_goes_first():
    for doubtful, other in (("valve", "bypass"), ("bypass", "valve")):
        model = with_gain(two_valves(), doubtful, "level", low=1.5, high=2.5)
        last = model.advise(STEADY.assign(bypass=50.0), "level=105..106").plan.iloc[-1]
        assert (last[doubtful], last[other]) == (50, pytest.approx(52.75, abs=0.3))


def test_the_cheapest_settings_keep_the_goal_with_a_margin():
    now = STEADY.assign(bypass=50.0)
    advice = two_valves().advise(now, "level=96..", minimise="cost")
    valve, bypass = advice.plan.iloc[-1, 1:] - 50
    assert valve < -5 < 0 < bypass
    assert 96.2 < 100 + 2 * (valve + bypass) < 98
    assert advice.expected["level"].min() > 96
    assert advice.saving == pytest.approx(-3 * valve - bypass)
    assert "lowers the cost by" in advice.reason
    dear = two_valves().advise(now, "level=96..", minimise="cost", prices="bypass=9").plan.iloc[-1]
    assert dear["bypass"] < 45 < 50 < dear["valve"]


def test_the_margin_for_a_saving_grows_with_the_doubt_in_the_gain():
    model = with_gain(plain(), "valve", "level", low=1, high=3)
    valve = model.advise(STEADY, "level=98..", minimise="cost", prices={"valve": 1}).plan["valve"].iloc[-1]
    assert 98 < 100 + 3 * (valve - 50) < 98.7


def test_what_is_sold_counts_against_what_it_costs():
    ends = [
        plain().advise(STEADY, "level=95..105", minimise="cost", prices={"valve": 1, "level": price}).settled["level"]
        for price in (-0.4, -0.6)
    ]
    assert 95 < ends[0] < 96 < 104 < ends[1] < 105


def test_a_replay_is_the_advice_of_each_row_beside_what_followed():
    unseen = tank_history(200, seed=5).assign(time=lambda rows: rows["time"] + pd.Timedelta(days=9))
    replay = plain().replay_advice(unseen, "level=99..101", every=7)
    table = replay.table.set_index("time")
    for row in (7, 105):
        found, advice = table.loc[unseen["time"][row]], plain().advise(unseen[: row + 1], "level=99..101")
        assert found["reason"] == advice.reason
        assert found["valve_setting"] + found["valve_advised_move"] == pytest.approx(advice.setpoints["valve"])
    rows = np.arange(7, 194, 7)
    assert table["valve_actual_net_move"].to_numpy() == pytest.approx(unseen["valve"].diff(6)[rows + 6])
    true = [
        true_level(unseen[: row + 1], unseen["valve"][row + 1 : row + 7])
        - true_level(unseen[: row + 1], [unseen["valve"][row]] * 6)
        for row in rows
    ]
    assert table["level_predicted_effect"].to_numpy() == pytest.approx(np.array(true)[:, -1], abs=0.3)
    assert table["level_realised_effect"].to_numpy() == pytest.approx(np.array(true)[:, -1], abs=1)
    assert "which bears the gains out" in str(replay)
    assert "flatters" not in str(replay)


def test_a_replay_does_not_credit_the_advice_with_undoing_the_moves_of_other_controls():
    bypass = tank_history(120, seed=6)["valve"]
    rows = HISTORY[:120].assign(valve=50.0, bypass=bypass, level=true_level(HISTORY[:0], bypass))
    replay = two_valves().replay_advice(rows, "level=99..101", "valve", every=7)
    table = replay.table
    assert table["level_others_effect"].to_numpy() == pytest.approx(table["level_predicted_effect"])
    level = table.eval("level_held + level_realised_effect + level_advised_effect")
    assert f"would have made that {abs(level - level.clip(99, 101)).mean():.3g}." in str(replay)


def test_a_control_that_is_left_is_named_if_it_has_a_cost_or_might_help_with_a_missed_goal():
    model, now = with_gain(two_valves(), "bypass", "level", status="not identified"), STEADY.assign(bypass=50.0)
    told = "Left as it is: the effect of bypass on level is not identified"
    assert told not in str(model.advise(now, "level=104..106"))
    assert told in str(model.advise(now, "level=200.."))
    thrifty = model.advise(now, "level=104..106", minimise="cost", prices="valve=-1")
    assert told in str(thrifty)
    assert thrifty.reason.endswith("the rest of the plan is for the cost.")


def test_a_model_without_gains_gets_them_from_the_data_or_names_the_command():
    old = stgraph.TrainedModel(replace(plain().forecaster, process_model=None))
    assert old.advise(HISTORY, "level=108..110").plan["valve"].iloc[-1] == pytest.approx(54.5, abs=0.5)
    with pytest.raises(StgraphError, match="stgraph train"):
        Adviser(old.forecaster, "level=108..110").advise(old.read(STEADY[:20]))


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
    model = plain()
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


def test_a_weak_control_is_not_moved():
    history = tank_history(6000)
    history["level"] = 100 + 0.018 * (history["level"] - 100) + np.random.default_rng(0).normal(0, 1, 6000)
    with pytest.raises(Refusal, match="valve is too weak to steer level"):
        trained(history).advise(STEADY, "level=105..")


def test_a_control_of_modest_strength_is_moved_for_the_goal_but_not_for_a_margin():
    errors = {"planned": 0 * plain().forecaster.quantiles["planned"] + 30}
    model = stgraph.TrainedModel(replace(plain().forecaster, quantiles=plain().forecaster.quantiles | errors))
    plan = model.advise(STEADY, "level=102..").plan["valve"]
    assert plan.max() == plan.iloc[-1] == pytest.approx(50 + (2 + 30 / 4) / 2, abs=0.3)
    rising = STEADY.assign(valve=np.where(STEADY.index < 79, 50, 53.0))
    assert model.advise(rising, "level=104..").reason == "Hold, because level should settle on goal without a move."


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
    model, now = two_valves(), STEADY.assign(bypass=50.0)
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


def test_a_plan_that_a_computed_control_slows_down_still_comes_to_rest_without_passing_its_aim():
    total = {"derived": {"sum": ["valve", "bypass"]}, "max_change": 0.5}
    stages, controls = {"feed": ["valve", "bypass", "total", "inlet_temp"]}, ["valve", "bypass", "total"]
    model = trained(with_bypass(), stages=stages, controls=controls, sensors={"total": total})
    for level, end in ((110, 52.5), (103, 51.5)):
        valve = model.advise(STEADY.assign(bypass=50.0), {"level": (level, level)}, "valve").plan["valve"]
        assert valve.iloc[-2] == valve.iloc[-1] == pytest.approx(end, abs=0.15)


def test_the_trained_policy_reaches_the_goal():
    model = plain()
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
        (HISTORY.assign(valve=50.0), {}, "valve never moved.*step valve up and down"),
        (
            HISTORY.assign(valve=tank_history(seed=3)["valve"]),
            {},
            "valve on level is not identified .*step valve up and",
        ),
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
    [
        ({"move": "valv"}, "'valve'"),
        ({"method": "pid"}, "no method"),
        ({"caution": 0}, "above zero"),
        ({"minimise": "cost"}, "nothing in tank has a cost"),
        ({"minimise": "fuel"}, "cannot minimise"),
        ({"prices": "valve=1"}, "add --minimise cost"),
        ({"minimise": "cost", "prices": "valve=1,5"}, "not a price"),
        ({"minimise": "cost", "prices": "valv=1"}, "'valve'"),
        ({"minimise": "cost", "prices": "inlet_temp=1"}, "is neither"),
    ],
)
def test_a_mistake_is_named(given, words):
    with pytest.raises(StgraphError, match=words):
        limited().advise(STEADY, "level=99..101", **given)
