"""No control that a plan moves counts as zero in silence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.identification.screening import ScreeningSettings
from stgraph.models.ridge import RidgeLimits
from tests.plants import plant_from, tank, tank_history

BURNERS = 48
HEADER = """
{name: header, step: 1min, window: 2, horizon: 2, stages: {burners: ['sp*'], zones: [zone, total]},
 targets: [zone, total], controls: ['sp*']}
"""


@pytest.fixture(scope="module")
def header():
    """`total` sums every burner, and `zone` follows one. Each target reads the twelve nearest, as on a wide plant."""
    rng, rows = np.random.default_rng(0), 2000
    settings = np.stack([rng.uniform(40, 60, rows)[np.cumsum(rng.random(rows) < 0.1)] for _ in range(BURNERS)], axis=1)
    history = pd.DataFrame(settings).add_prefix("sp")
    history["zone"] = np.roll(settings[:, -1], 1) + rng.normal(0, 0.3, rows)
    history["total"] = np.roll(settings.sum(axis=1), 1) + rng.normal(0, 0.5, rows)
    history = history.assign(time=pd.date_range("2024-03-01", periods=rows, freq="1min"))[1:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stgraph.identification.screening.SETTINGS", ScreeningSettings(pairs=1))
        patch.setattr("stgraph.models.ridge.LIMITS", RidgeLimits(sensors=1))
        return history, stgraph.train(plant_from(HEADER), history, "ridge")


def test_a_plan_adds_up_over_more_controls_than_any_member_reads(header):
    history, model = header
    plan = history.filter(like="sp")[-1:] + 1
    end = model.forecast(history, plan).iloc[-1]
    assert end["forecast"] - model.forecast(history).iloc[-1]["forecast"] == pytest.approx(BURNERS, abs=1)
    assert end["lower"] < plan.sum(axis=None) < end["upper"] < end["lower"] + 10
    assert model.gains().query("target == 'total'")["gain"].to_numpy() == pytest.approx(1, abs=0.05)


def test_a_plan_does_not_rest_on_members_that_miss_its_effect(caplog):
    history = tank_history().assign(valve=lambda rows: rows["valve"].where(rows.index < 780, 50))
    history.loc[780:, "level"] = 100 + np.random.default_rng(0).normal(0, 0.2, 20)
    plan = pd.DataFrame({"valve": [55.0]})
    model = stgraph.train(tank(), history, "ridge", overrides={"model.penalties": [1e4]})
    assert model.forecast(history, plan).query("sensor == 'level'").iloc[-1]["forecast"] == pytest.approx(109.7, abs=1)

    # As in an older saved model, which left plans to its members.
    model.forecaster.what_if.left_to_members.fill_(True)
    end = stgraph.TrainedModel(replace(model.forecaster, process_model=None)).forecast(history, plan)
    end = end.query("sensor == 'level'").iloc[-1]
    assert end["forecast"] < 102 < 109.4 < end["upper"]
    assert "The effect of valve on level is clear in the training rows, but ridge hardly shows it" in caplog.text


@pytest.mark.parametrize(
    ("name", "changes", "said"), [("last", {}, "counts as zero"), ("ridge", {"valve": 50.0}, "(it never moved)")]
)
def test_a_control_that_the_model_cannot_see_is_named(name, changes, said, caplog):
    history = tank_history(300).assign(**changes)
    model = stgraph.train(tank(), history, name)
    model.forecast(history)
    assert said not in caplog.text
    model.forecast(history, pd.DataFrame({"valve": [55.0]}))
    assert any("valve" in line and said in line for line in caplog.messages)
