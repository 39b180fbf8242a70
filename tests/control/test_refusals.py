"""The controls that advice leaves alone, and the requests that it refuses."""

from dataclasses import replace

import numpy as np
import pytest

import stgraph
from stgraph import Adviser, Refusal, StgraphError
from tests.advised import (
    HISTORY,
    STEADY,
    TWO_VALVES,
    limited,
    plain,
    trained,
    two_valves,
    with_gain,
)
from tests.plants import tank_history


def test_an_unknown_effect_on_another_goal_does_not_pass_as_harmless():
    model = with_gain(plain(), "valve", "outlet_temp", status="not identified", reason="it is lost in the noise")
    goals = ["level=104..106", "outlet_temp=40..80"]
    with pytest.raises(Refusal, match=r"valve on outlet_temp is not identified .* name it with --move"):
        model.advise(STEADY, goals)
    advice = model.advise(STEADY, goals, "valve")
    assert not advice.reached
    assert "Moving valve may take outlet_temp off goal" in str(advice)
    assert np.isnan(advice.effects["change"]["outlet_temp"])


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


def test_a_weak_control_is_not_moved():
    history = tank_history(6000)
    history["level"] = 100 + 0.018 * (history["level"] - 100) + np.random.default_rng(0).normal(0, 1, 6000)
    with pytest.raises(Refusal, match="valve is too weak to steer level"):
        trained(history).advise(STEADY, "level=105..")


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
