"""A plant with more controls than any one target reads."""

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.identification.sections import SETTINGS, PlantSection, sections
from tests.many_controls import GAINS, INERTIA, tanks, tanks_history

TANKS = 15
DISTANT = [f"valve{n:02}b" for n in range(1, 41, 2)]
BRIEF = ["trainer.max_steps=2", "lightgbm.trees=40", "lightgbm.sensors=1", "lagnet.linear_sensors=1"]
FEW_CONTROLS = ["lagnet.controls=3", "lightgbm.controls=3", "model.min_lookback=8", "lagnet.routes=1"]


@pytest.fixture(scope="module")
def history():
    return tanks_history(TANKS, 1500)


@pytest.fixture(scope="module")
def model(history):
    return stgraph.train(tanks(TANKS), history, overrides=BRIEF + FEW_CONTROLS)


@pytest.fixture(scope="module")
def wide():
    """Sixty tanks. The last one also takes a little from twenty distant valves."""
    history = tanks_history(60, 2500)
    history["level59"] += 0.7 * history[DISTANT].sum(axis=1)
    return history, stgraph.train(tanks(60), history, "ridge")


def test_each_target_lies_in_one_section_with_the_controls_that_act_on_it(wide):
    parts = sections(wide[1].forecaster.graph, wide[1].process_model)
    assert len(parts) > 1
    assert sorted(target for part in parts for target in part.targets) == list(range(60))
    for part in parts:
        assert len(part.controls) <= SETTINGS.controls or 59 in part.targets  # which has twenty more
        assert {2 * target + side for target in part.targets for side in (0, 1)} <= set(part.controls)


def test_a_target_answers_more_controls_than_its_nearest(wide):
    history, model = wide
    plans = {name: pd.DataFrame({name: [history[name].iloc[-1] + 1]}) for name in [*DISTANT, "valve30a"]}
    held, moved = (
        each.query("sensor == 'level59' and step == 1")["forecast"].to_numpy()
        for each in (model.forecast(history), model.forecast(history, plans))
    )
    assert moved - held == pytest.approx([0.7] * len(DISTANT) + [0], abs=0.15)


def test_a_lone_target_reads_every_one_of_thirty_controls(history):
    valves = history.filter(like="valve")
    lone = valves.assign(time=history["time"], level=valves.sum(axis=1) + 0.1 * history["level00"])
    scored = stgraph.train(tanks(TANKS), lone[:1200], "lagnet", overrides=["trainer.max_steps=2"]).backtest(lone[1200:])
    assert (scored["forecast"] - scored["actual"]).std() < 1.5  # twelve of them would leave 4.2


def test_every_gain_is_found_and_only_the_steered_valve_reacts(model):
    response, graph = model.forecaster.what_if, model.forecaster.graph
    gains = (
        response.steps[1].cpu().numpy() * graph.scaler.spread[graph.targets] / graph.scaler.spread[graph.controls, None]
    )
    assert gains == pytest.approx((1 + INERTIA) * np.kron(np.eye(TANKS), GAINS).T, abs=0.15)
    assert [(each.control, each.sensor) for each in model.process_model.feedback] == [("valve00a", "level00")]


def test_members_that_read_few_controls_read_the_right_ones(model, history):
    examples = model.forecaster.windows(model.read(history)).examples(1300)
    for member in model.forecaster.members:
        error = (member.model.predict(examples) - examples.labels).abs().mean(dim=(0, 1))
        assert (error < 0.6 * examples.change_size.mean(dim=0)).all(), member.recipe.name


def test_it_forecasts_alike_once_saved(model, history, tmp_path):
    model.save(tmp_path / "model")
    plan = pd.DataFrame({"valve14b": [3.0]})
    pd.testing.assert_frame_equal(
        stgraph.load(tmp_path / "model").forecast(history, plan), model.forecast(history, plan)
    )


def test_several_sections_find_every_gain_and_open_again(wide, tmp_path):
    history, model = wide
    model.save(tmp_path / "model")
    opened = stgraph.load(tmp_path / "model")
    response, graph = opened.forecaster.what_if, opened.forecaster.graph
    assert len(response.shown) > 1
    gains = (
        response.steps[1].cpu().numpy() * graph.scaler.spread[graph.targets] / graph.scaler.spread[graph.controls, None]
    )
    assert gains[:, :59] == pytest.approx((1 + INERTIA) * np.kron(np.eye(60), GAINS).T[:, :59], abs=0.15)
    assert [(each.control, each.sensor) for each in model.process_model.feedback] == [("valve00a", "level00")]
    plan = pd.DataFrame({"valve01b": [3.0]})
    pd.testing.assert_frame_equal(opened.forecast(history, plan), model.forecast(history, plan))


def test_a_control_that_no_target_reads_has_no_usual_moves(monkeypatch):
    monkeypatch.setattr("stgraph.identification.free_response.sections", lambda *_: [PlantSection([0, 1], [1, 2, 3])])
    moves = stgraph.train(tanks(2), tanks_history(2, 400), "ridge").forecaster.what_if.move_weights
    assert moves.flatten(1).any(dim=1).tolist() == [False, True, True, True]
