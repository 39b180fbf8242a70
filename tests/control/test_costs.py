"""The cheapest settings that keep the goals."""

import pytest

from tests.advised import STEADY, plain, two_valves, with_gain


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
