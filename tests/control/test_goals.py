from math import inf

import pytest

from stgraph.control.goals import Goal, parse_goals
from stgraph.errors import StgraphError

TARGETS = ["level", "a=b"]


@pytest.mark.parametrize(
    ("given", "goal"),
    [
        ("level=1..2.5", Goal("level", 1, 2.5)),
        (" level = -3 .. -1e-1 ", Goal("level", -3, -0.1)),
        (["a=b=..7"], Goal("a=b", -inf, 7)),
        ({"level": (4, None)}, Goal("level", 4, inf)),
    ],
)
def test_goals_as_people_write_them(given, goal):
    assert parse_goals(given, TARGETS) == [goal]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        *(
            (text, "is not a goal")
            for text in ("level", "level=3", "level=1-2", "level=1...5", "level=1,5..2", "=1..2")
        ),
        *((text, "lower end first") for text in ("level=2..1", "level=..", "level=nan..1")),
        ({"level": 3}, "is not a goal"),
        ({"level": "12"}, "is not a goal"),
        ("levle=1..2", "'level'"),
        (["level=1..2", "level=2..3"], "two goals"),
        ([], "needs a goal"),
    ],
)
def test_a_bad_goal_is_named(given, words):
    with pytest.raises(StgraphError, match=words):
        parse_goals(given, TARGETS)
