import pandas as pd
import pytest

import stgraph
from stgraph.cli import main
from stgraph.errors import StgraphError
from tests.monitor.rigs import PIPE, from_row, pipe_history, pipe_model
from tests.plants import QUICK, plant_from


def run(*words):
    with pytest.raises(SystemExit) as ended:
        main(["monitor", *map(str, words)])
    return ended.value.code


def test_the_command_writes_what_python_gives_and_overwrites_nothing(tmp_path, capsys):
    data = pipe_history(300, inlet_shift=from_row(200, 6, 300))
    data.loc[50, "wall1"] += 9
    data.to_csv(tmp_path / "d.csv", index=False)
    pipe_model().save(tmp_path / "model")
    words = [tmp_path / "model", "--data", tmp_path / "d.csv", "--out", tmp_path / "m.csv"]
    assert not run(*words, "--report", tmp_path / "m.html", "--adapt", tmp_path / "new")
    assert "has not drifted" in capsys.readouterr().out

    expected = pipe_model().monitor(data)
    readings, alarms = (pd.read_csv(tmp_path / name) for name in ("m.csv", "m.alarms.csv"))
    assert list(readings) == ["time", "sensor", "raw", "value", "status", "reason"]
    assert list(alarms) == ["time", "score", "alarm", "suspect"]
    assert readings["status"].tolist() == expected.readings["status"].tolist()
    assert alarms["score"].tolist() == pytest.approx(expected.alarms["score"].tolist(), rel=1e-6)
    assert pd.read_csv(tmp_path / "m.events.csv")["suspects"].iloc[-1].startswith("inlet; ")
    assert '<td class="text">inlet</td>' in (tmp_path / "m.html").read_text()

    (tmp_path / "m.csv").unlink()
    assert "m.alarms.csv already exists" in run(*words)


def test_csv_is_never_saved_under_a_workbooks_name(tmp_path):
    with pytest.raises(StgraphError, match=r"not \.xlsx"):
        pipe_model().monitor(pipe_history(20)).save(tmp_path / "m.xlsx")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ["csv.gz", "CSV.GZ"])
def test_the_tables_beside_a_compressed_one_are_compressed_too(tmp_path, ending):
    watched = pipe_model().monitor(pipe_history(20))
    watched.save(tmp_path / f"line.2.{ending}")
    assert pd.read_csv(tmp_path / f"line.2.alarms.{ending}")["alarm"].tolist() == watched.alarms["alarm"].tolist()


def test_a_report_of_a_quiet_plant_keeps_names_as_text(tmp_path):
    name = "<script>x</script>"
    data = pipe_history(400).rename(columns={"ambient": name})
    model = stgraph.train(plant_from(PIPE.replace("ambient", f'"{name}"')), data, "last")
    model.monitor(data.drop(range(100, 200))).report(tmp_path / "two runs.html")
    model.monitor(data[:1]).report(tmp_path / "one.html")
    data.loc[20, name] = None
    model.monitor(data[:60]).report(tmp_path / "m.html")
    page = (tmp_path / "m.html").read_text()
    assert "No alarm was raised" in page
    assert "&lt;script&gt;" in page
    assert name not in page


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"false_alarms": 5}, "false_alarms"),
        ({"correction": "guess"}, "'median'"),
        ({"since": "2030-01-01"}, "ends at"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(StgraphError, match=message):
        pipe_model().monitor(pipe_history(20), **settings)


@pytest.mark.parametrize("name", ["ridge", "gru"])
def test_drift_brings_a_better_model_that_no_longer_alarms(name, tmp_path):
    old = stgraph.train(plant_from(PIPE), pipe_history(600, 0), name, overrides=QUICK if name == "gru" else {})
    drifted = pipe_history(900, outlet_gain=-2.0)
    watched = old.monitor(drifted)
    assert watched.drifted
    before = old.forecast(drifted)
    outcome = old.adapt(watched if name == "ridge" else drifted, trials=1, out=tmp_path / "new")
    assert outcome.replaced
    assert stgraph.load(tmp_path / "new").monitor(pipe_history(300, 2, outlet_gain=-2.0)).alarms["alarm"].mean() < 0.05
    pd.testing.assert_frame_equal(old.forecast(drifted), before)


def test_a_successor_that_validates_worse_is_not_kept(tmp_path):
    old = stgraph.train(plant_from(PIPE), pipe_history(3000, 0), "ridge")
    outcome = old.adapt(pipe_history(150), trials=1, out=tmp_path / "new")
    assert outcome.model is old
    assert not (tmp_path / "new").exists()
