"""From a goal to a plan, and from plans to a comparison."""

from pathlib import Path

import pandas as pd
import pytest

import stgraph
from stgraph.cli import main
from tests.plants import tank, tank_history

ADVISE = "advise model --data data.csv --goal level=104..106 --out plan.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stgraph.progress.show_notes", lambda: None)
    tank_history(400).to_csv("data.csv", index=False)
    stgraph.train(tank(), "data.csv", "ridge", out="model")


def run(command):
    with pytest.raises(SystemExit) as ended:
        main(command.split())
    return ended.value.code


@pytest.mark.parametrize("zone", [None, "Asia/Seoul"])
def test_the_plan_reads_back_and_is_compared_with_another(zone, capsys):
    history = tank_history(400)
    history.assign(time=history["time"].dt.tz_localize(zone)).to_csv("data.csv", index=False)
    assert not run(f"{ADVISE} --plot plan.svg")
    assert "level (goal 104 to 106)" in capsys.readouterr().out
    assert list(pd.read_csv("plan.csv")) == ["time", "valve"]
    Path("_$shut$.csv").write_text("valve\n42\n")
    assert not run("forecast model --data data.csv --plan plan.csv --plan _$shut$.csv --out both.csv --plot both.svg")
    ends = pd.read_csv("both.csv").query("sensor == 'level' and step == 6")["forecast"]
    assert 104 < ends.iloc[0] < 106
    assert ends.iloc[1] < 90
    assert ">goal<" in Path("plan.svg").read_text()
    assert all(f">{name}<" in Path("both.svg").read_text() for name in ("plan.csv", "_$shut$.csv", "controls held"))


def test_a_replay_of_the_cheapest_settings_is_written_and_summed_up(capsys):
    assert not run(f"{ADVISE} --replay --every 100 --minimise cost --price valve=2")
    assert "Asked 4 times" in capsys.readouterr().out
    assert pd.read_csv("plan.csv")["learned"].all()


def test_the_plot_shows_the_forecasts_that_the_table_holds():
    model, plan = stgraph.load("model"), pd.DataFrame({"valve": [55.0]})
    level, _, valve = model.plot("data.csv", plan).axes
    assert level.lines[-1].get_ydata() == pytest.approx(model.forecast("data.csv", plan)["forecast"][::2].to_numpy())
    assert list(valve.lines[-1].get_ydata()[1:]) == [55] * 6
    assert len(model.plot("data.csv").axes) == 2


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--goal valve=1..2", "'valve' is not one"),
        ("--move level", "not a control"),
        ("--since 2024-03-01", "rows of a --replay"),
        ("--plot plan.txt", "picture format"),
        ("--plot data.csv", "is an input"),
    ],
)
def test_a_refusal_writes_nothing(more, words):
    assert words in run(f"{ADVISE} {more}")
    assert not Path("plan.csv").exists()
