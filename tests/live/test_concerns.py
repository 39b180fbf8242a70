from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from stgraph.control.adviser import Adviser
from stgraph.io.reading import align
from stgraph.live.concerns import concerns
from stgraph.live.pipeline import Pipeline
from stgraph.live.sources import readings_of
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.skill import Skill
from tests.services import steady_rows, tank_model

ANSWERED = SimpleNamespace(unknown=[])


def last_row(goal, jump=0):
    """The level reads 99.8, but for a `jump` in this row."""
    forecaster = tank_model().forecaster
    pipeline = Pipeline(forecaster, 0.9, Monitor(forecaster), Adviser(forecaster, goal), None, None)
    *earlier, last = readings_of(align(forecaster.plant, steady_rows(20)))
    last.raw[forecaster.plant.position["level"]] += jump
    pipeline.recall([(reading, None) for reading in earlier])
    return pipeline, pipeline.step(last)


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("level=95..105", []),
        ("level=99.9..99.9", []),  # no reading ever meets a single value
        ("level=99.9..", [("low", "level is 0.0981 under its goal")]),
        ("level=..90", [("high", "level is 9.8 over its goal")]),
    ],
)
def test_a_goal_is_a_concern_by_how_far_it_is_missed(goal, expected):
    assert [(each.priority, each.text) for each in concerns(*last_row(goal), ANSWERED)] == expected


def test_an_estimate_is_called_one_and_hides_no_reading_beyond_the_goal():
    hidden, _ = concerns(*last_row("level=95..105", jump=-25), ANSWERED)
    assert (hidden.priority, hidden.text) == ("medium", "level reads 20.2 under its goal")
    estimated, doubted, _ = concerns(*last_row("level=80..90", jump=-25), ANSWERED)
    assert estimated.text.startswith("level seems to be")
    assert "(an estimate; it reads 74.802)" in estimated.detail
    assert doubted.text == "level reads 5.2 under its goal"


def test_the_plant_comes_before_the_model():
    pipeline, row = last_row("level=110..112")
    figures = dict.fromkeys(Skill._fields, np.array([1.2, 0.4])) | {"validation": np.array([0.5, 0.4])}
    row = replace(row, skill=Skill(**figures | {"retrain": np.array([True, False])}))
    goal, model = concerns(pipeline, row, ANSWERED)
    assert (goal.kind, model.text, model.sensors) == ("goal", "Retraining is likely to pay", ["level"])
    assert model.detail.endswith("level 1.20 (0.50 in validation)")
