"""Advice is judged by what the true plant would do with it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph import Adviser, Refusal, StgraphError
from stgraph.control.explanation import without_a_move
from stgraph.control.goals import Goal
from stgraph.control.policy import PolicySettings
from tests.advised import (
    HISTORY,
    STEADY,
    TWO_VALVES,
    limited,
    outcome,
    plain,
    trained,
    two_valves,
    with_gain,
)
from tests.plants import tank_history
from tests.steered import steered_history, true_level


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


@pytest.mark.parametrize(
    ("held", "way", "said"),
    [
        ([1510, 1520], 1, "1520 °C, against a goal of 1525 to 1535"),
        ([1510, 1529.6], 1, "1510 °C on its way to 1529.6, against a goal of 1525 to 1535"),
        ([1540, 1520], -1, "1540 °C on its way to 1520, against a goal of 1525 to 1535"),
        ([1524.999, 1529.6], 1, "1525 °C, which leaves too little margin in its goal of 1525 to 1535 for a forecast"),
    ],
)
def test_a_reason_never_sets_a_value_inside_the_goal_against_it(held, way, said):
    assert f"t would otherwise be at {said}" in without_a_move(Goal("t", 1525, 1535), np.array(held), way, 8.0, "°C")


def test_a_load_that_training_never_saw_leaves_no_offset():
    adviser, valve = Adviser(plain().forecaster, "level=99..101"), np.full(40, 50.0)
    for _ in range(8):
        rows = HISTORY[: len(valve)].assign(valve=valve, level=true_level(HISTORY[:0], valve) - 6)
        advice = adviser.advise(plain().read(rows))
        valve = np.append(valve, advice.plan["valve"])
    assert rows["level"].iloc[-1] == pytest.approx(100, abs=1)
    assert "below its forecasts" in str(advice)


@pytest.mark.parametrize("method", ["optimiser", "policy"])
def test_a_less_certain_gain_gets_a_smaller_move(method, monkeypatch):
    monkeypatch.setattr("stgraph.control.policy.SETTINGS", PolicySettings(steps=20))
    history = pd.concat([HISTORY[:150], STEADY]).assign(time=HISTORY["time"][:230].to_numpy())
    doubtful = with_gain(plain(), "valve", "level", low=1.4, high=2.6)
    sure, unsure = (each.advise(history, "level=105..105", method=method) for each in (plain(), doubtful))
    assert sure.plan["valve"].iloc[-1] == pytest.approx(52.5, abs=0.1)
    share = (unsure.plan["valve"].iloc[-1] - 50) / (sure.plan["valve"].iloc[-1] - 50)
    assert share == pytest.approx(2**2 / (2**2 + (0.6 / 1.645) ** 2), abs=0.01)


def test_a_goal_that_another_keeps_out_of_reach_is_not_chased_there_and_back():
    noise = np.random.default_rng(0).normal(0, 0.4, len(HISTORY))
    model = trained(HISTORY.assign(outlet_temp=HISTORY["outlet_temp"].mean() + HISTORY["level"] - 100 + noise))
    now = STEADY.assign(outlet_temp=(usual := HISTORY["outlet_temp"].mean()))
    for room in (1, -0.5):
        advice = model.advise(now, {"level": (110, 111), "outlet_temp": (None, usual + room)})
        assert advice.plan["valve"].max() <= 50 + max(0.8 * room, 0)
        assert "level could come nearer to its goal only at the cost of outlet_temp." in advice.caveats


def test_no_more_controls_move_than_the_goal_needs_and_the_surer_goes_first():
    for doubtful, other in (("valve", "bypass"), ("bypass", "valve")):
        model = with_gain(two_valves(), doubtful, "level", low=1.5, high=2.5)
        last = model.advise(STEADY.assign(bypass=50.0), "level=105..106").plan.iloc[-1]
        assert (last[doubtful], last[other]) == (50, pytest.approx(52.75, abs=0.3))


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


def test_a_control_of_modest_strength_is_moved_for_the_goal_but_not_for_a_margin():
    planned = plain().forecaster.quantiles["planned"]
    errors = {"planned": replace(planned, half_width=0 * planned.half_width + 30)}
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


def test_what_is_planned_for_other_controls_is_made_up_for():
    model, now = two_valves(), STEADY.assign(bypass=50.0)
    plan = pd.DataFrame({"bypass": [54.0]})
    advice = model.advise(now, "level=99.5..100.5", "valve", plan=plan)
    assert advice.plan.iloc[-1, 1:].tolist() == pytest.approx([46, 54], abs=0.4)
    assert list(advice.setpoints) == ["valve"]
    with pytest.raises(StgraphError, match="the plan sets bypass"):
        model.advise(now, "level=99..101", plan=plan)


def test_the_trained_policy_reaches_the_goal():
    model = plain()
    adviser = Adviser(model.forecaster, "level=103..105")
    adviser.learn_policy(model.read(HISTORY))
    unseen = tank_history(200, seed=5)
    ends = [outcome(unseen[:row], adviser.advise(model.read(unseen)[:row]))[5] for row in range(40, 200, 20)]
    assert abs(np.array(ends) - 104).mean() < 1
    with pytest.raises(Refusal, match="it needs 100"):
        model.advise(STEADY, "level=103..105", method="policy")


def test_the_summary_tells_of_an_overshoot():
    advice = limited().advise(STEADY, "level=104..105")
    plan = advice.plan.assign(valve=[52, 55, 54, 53, 53, 53])
    assert "from 50 to 52 now, and by way of 55 to 53 by the end" in str(replace(advice, plan=plan))
