import numpy as np
import pandas as pd
import pytest

import stgraph
from tests.graded import NOISE, OFFSETS, backtest_error, graded, graded_history

GAINS = {"red": 1.0, "green": -2.0, "blue": 3.0, "grey": 1.0}
HISTORY = graded_history(gains=GAINS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    states = {"grade": {"states": {word: n for n, word in enumerate([*OFFSETS, "gold"])}}}
    stgraph.train(graded(sensors=states), HISTORY[:700], "ridge", out=(folder := tmp_path_factory.mktemp("m") / "m"))
    return stgraph.load(folder)


def ending_in(grade):
    steady = (HISTORY.grade == grade) & (HISTORY.grade.shift() == grade) & (HISTORY.valve.diff() == 0)
    return HISTORY[: steady[steady].index[-1] + 1]


def test_grades_that_change_a_level_and_a_gain_are_forecast_down_to_the_noise(model):
    assert backtest_error(model, HISTORY, 700) < NOISE


def test_a_new_grade_is_not_pulled_to_the_level_of_the_one_before(model):
    history = ending_in("red")
    new = pd.concat([history.tail(1)] * 4).assign(time=history.time.iloc[-1] + pd.to_timedelta([1, 2, 3, 4], "min"))
    for word in ("pink", "gold"):
        running = pd.concat([history, new.assign(grade=word, y=2.5)])
        assert model.forecast(running).forecast.to_numpy() == pytest.approx(2.5, abs=0.05)


def test_gains_are_given_by_state_and_never_for_a_unit_of_a_category(model):
    gains = model.gains().set_index("control")
    usual = HISTORY.grade[:700].mode()[0]
    for grade, gain in GAINS.items():
        assert gains.gain[f"valve while grade={grade}"] == pytest.approx(gain, abs=0.05)
        if grade != usual:
            at_mean = (gain - GAINS[usual]) * (HISTORY.valve[:700].mean() - 50)
            assert gains.gain[f"grade={grade}"] == pytest.approx(OFFSETS[grade] - OFFSETS[usual] + at_mean, abs=0.1)
            assert gains.unit[f"grade={grade}"] == f"unit from {usual} to {grade}"
    assert gains.gain[["grade", "valve", "grade=gold"]].isna().all()
    edge = model.graph(HISTORY).edges["grade", "y"]
    assert edge["verdict"] == "supported"
    assert not {"sign", "gain"} & edge.keys()


def test_a_plan_gives_words_and_gets_their_effect(model, caplog):
    for grade, offset in OFFSETS.items():
        forecast = model.forecast(ending_in("blue"), pd.DataFrame({"grade": [grade.upper()], "valve": [51]}))
        assert forecast.forecast.iloc[-1] == pytest.approx(offset + GAINS[grade], abs=0.25)
    assert "not identified" not in caplog.text
    unseen = model.forecast(ending_in("blue"), pd.DataFrame({"grade": ["gold"]}))
    assert "the effect of grade=gold on y is not identified" in caplog.text
    assert unseen.upper.iloc[-1] - unseen.lower.iloc[-1] > HISTORY.y.std()
    for setting in (1.4, "pink"):
        with pytest.raises(stgraph.StgraphError, match="its states are"):
            model.forecast(HISTORY, pd.DataFrame({"grade": [setting]}))


@pytest.mark.parametrize("grade", ["green", "blue"])
def test_advice_uses_the_gain_of_the_grade_that_runs_and_leaves_the_grade(model, grade):
    history, goal = ending_in(grade), OFFSETS[grade]
    advice = model.advise(history, f"y={goal - 0.3}..{goal + 0.3}")
    assert list(advice.plan) == ["time", "valve"]
    assert advice.plan.valve.iloc[-1] == pytest.approx(50, abs=0.2)


def test_codes_are_drafted_as_a_category_and_read_like_words(tmp_path, caplog):
    history = graded_history(400)
    history["grade"] = history.grade.map({"red": 100, "green": 205, "blue": 310, "grey": 90001})
    history.to_csv(tmp_path / "line.csv", index=False)
    drafted = stgraph.init(tmp_path / "line.csv", out=tmp_path / "plant.yaml", targets=["y"])
    assert "grade: {category: true}" in (tmp_path / "plant.yaml").read_text(), drafted

    plant = graded(sensors={"grade": {"category": True, "hampel": 3}}, step="2min")
    model = stgraph.train(plant, history, "last")
    assert model.plant.categories == {"grade": {100: "100", 205: "205", 310: "310", 90001: "90001"}}
    later = model.read(history.assign(grade=history.grade.replace(310, 311)))
    assert set(later.values[:, 0][later.mask[:, 0]]) == {100, 205, 90001}
    assert "such as '311'" in caplog.text


def test_a_category_may_mix_numbers_and_names():
    cells = ["1", "12A", "B", "12 a", "Bad", "", "0"]
    history = graded_history(len(cells)).assign(grade=cells)
    recording = stgraph.read(graded(sensors={"grade": {"category": True}}), history)
    assert recording.plant.categories["grade"] == {0: "0", 1: "1", 2: "12A", 3: "B"}
    np.testing.assert_array_equal(recording.values[:, 0], [1, 2, 3, 2, np.nan, np.nan, 0])


def test_a_switch_is_not_advised_half_on():
    history = graded_history(400, offsets={"off": 0.0, "on": 2.0})
    model = stgraph.train(graded(), history, "ridge")
    assert model.gains().unit[0] == "unit from off to on"
    with pytest.raises(stgraph.StgraphError, match="grade switches between states"):
        model.advise(history, "y=5..6", move="grade")
