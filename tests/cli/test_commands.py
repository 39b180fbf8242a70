"""The commands from end to end: a right result or a one-line cause."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stgraph.cli import main
from tests.plants import TANK, tank_history

BENCHMARK = "benchmark plant.yaml --data data.csv --models last,ridge"
TRAIN = "train plant.yaml --data data.csv --model ridge --out model"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stgraph.progress.show_notes", lambda: None)
    Path("plant.yaml").write_text(TANK)
    save(tank_history(400))


def save(history):
    history.to_csv("data.csv", index=False)


def run(command):
    with pytest.raises(SystemExit) as ended:
        main(command.split())
    assert not ended.value.code


def refusal(command):
    with pytest.raises(SystemExit) as ended:
        main(command.split())
    message = ended.value.code
    assert message.startswith("stgraph: ")
    assert "\n" not in message
    return message


def test_the_benchmark_runs_twice_without_out(capsys):
    run(BENCHMARK)
    assert "ridge wins" in capsys.readouterr().out
    Path("results/plant/report.html").write_text("the first")
    run("benchmark plant.yaml --data data.csv --models last")
    assert "No model beats" in capsys.readouterr().out
    assert sorted(path.name for path in Path("results").iterdir()) == ["plant", "plant-2"]
    assert Path("results/plant/report.html").read_text() == "the first"
    assert "already exists" in refusal(f"{BENCHMARK} --out results/plant")


def test_a_failing_model_fails_the_command_after_the_rest_is_written():
    assert "Crashes failed" in refusal(f"{BENCHMARK},tests.faulty_models:Crashes --out out")
    assert list(pd.read_csv("out/leaderboard.csv")["mae"].notna()) == [True, True, False]
    assert Path("out/report.html").exists()


def test_train_backtest_forecast_and_next_month(capsys):
    run(TRAIN)
    run("backtest model --data data.csv --since 2024-03-01T06:00 --out back.csv")
    run("forecast model --data data.csv --out next.csv")
    back, ahead = pd.read_csv("back.csv"), pd.read_csv("next.csv")
    assert ",".join(back.columns) == "origin,time,step,sensor,forecast,actual,lower,upper,learned"
    assert (len(back), back["origin"][0]) == (34 * 6 * 2, "2024-03-01T06:00:00")
    assert ahead["time"].iloc[-1] == "2024-03-01T06:45:00"
    save(tank_history(800))
    run("train plant.yaml --data data.csv --from model --out newer")
    assert "which neither had seen" in capsys.readouterr().out
    run("forecast newer --data data.csv --out next.csv --overwrite")


@pytest.mark.parametrize("command", [BENCHMARK, TRAIN])
@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda history: history.drop(columns="level"), "'level'"),
        (lambda history: history[:12], "too few rows"),
        (lambda history: history[:1], "too few rows"),
        (lambda history: history[:0], "no "),
        (lambda history: history.assign(level=np.nan), "'level'"),
    ],
)
def test_unusable_data(command, harm, words):
    save(harm(tank_history(400)))
    assert words in refusal(command)
    assert sorted(path.name for path in Path().rglob("*")) == ["data.csv", "plant.yaml"]


@pytest.mark.parametrize("changes", [{"level": 5.0}, {"inlet_temp": np.nan}, {"valve": np.nan}, {"valve": 0.0}])
def test_constant_or_empty_sensors_give_finite_forecasts(changes):
    save(tank_history(400).assign(**changes))
    run(TRAIN)
    run("backtest model --data data.csv --out back.csv")
    back = pd.read_csv("back.csv")
    assert np.isfinite(back[["forecast", "lower", "upper"]]).all(axis=None)
    if "level" in changes:
        assert (back.query("sensor == 'level'")["forecast"] == 5).all()


def test_a_benchmark_with_a_constant_target_and_an_empty_input(capsys):
    save(tank_history(400).assign(outlet_temp=5.0, inlet_temp=np.nan))
    run(f"{BENCHMARK} --out out")
    assert not pd.read_csv("out/leaderboard.csv").isna().any(axis=None)
    assert "constant or unmeasured in the test rows: outlet_temp" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
@pytest.mark.parametrize("content", [None, b"", b"[]", b"\xff\xfe junk"])
def test_a_damaged_model(name, content):
    run(TRAIN)
    path = Path("model", name)
    path.unlink() if content is None else path.write_bytes(content)
    for command in ("forecast model", "backtest model", "train plant.yaml --from model"):
        message = refusal(f"{command} --data data.csv --out new.csv")
        assert "damaged" in message or "not a saved model" in message


def test_results_never_join_a_folder_of_data():
    assert "read as data" in refusal("benchmark plant.yaml --data . --models last")


def test_missing_files_and_stray_words():
    assert "--data data.csv" in refusal("benchmark plant.yaml data.csv")
    assert "with commas" in refusal("benchmark plant.yaml --models last ridge")
    assert "gone.csv" in refusal("benchmark plant.yaml --data gone.csv --models last")
    assert "gone.yaml" in refusal("benchmark gone.yaml --data data.csv")
    assert "--data" in refusal("benchmark plant.yaml --models last")


def test_a_bad_plant_file_is_refused_at_once_with_its_line():
    Path("plant.yaml").write_text(TANK.replace("horizon", "horizen"))
    command = [sys.executable, "-X", "importtime", "-m", "stgraph", *BENCHMARK.split()]
    ended = subprocess.run(command, capture_output=True, text=True)
    *imports, message = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert message == "stgraph: plant.yaml, line 5: 'horizen' is not a setting here; did you mean 'horizon'?"
    assert not {line.split()[-1] for line in imports} & {"torch", "pandas"}


def test_a_forecast_imports_nothing_heavy_that_it_does_not_use():
    run(TRAIN)
    command = [sys.executable, "-X", "importtime", "-m", "stgraph", "forecast", "model", "--data", "data.csv"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split()[-1] for line in imports}
    assert "stgraph.forecasting.forecaster" in imported
    libraries = "chardet hydra jinja2 lightgbm matplotlib onnx plotly sklearn torch_geometric torch._dynamo sympy"
    parts = "scipy.optimize scipy.signal scipy.stats stgraph.control.adviser stgraph.interpret stgraph.monitor.monitor"
    assert not imported & {"natsort", *libraries.split(), *parts.split()}
    assert not [name for name in imported if name.startswith(("scipy.special", "scipy.sparse", "scipy.linalg"))]


@pytest.mark.parametrize("name", ["notes.txt", ".git"])
def test_overwriting_a_model_spares_what_else_its_folder_holds(name):
    run(TRAIN)
    Path("model/.DS_Store").touch()
    run(f"{TRAIN} --overwrite")
    Path("model", name).write_text("mine")
    assert name in refusal(f"{TRAIN} --overwrite")
    assert Path("model", name).read_text() == "mine"


@pytest.mark.parametrize(
    "command",
    ["backtest model", "forecast model", "monitor model", "advise model --goal level=1..2", "check plant.yaml"],
)
def test_no_result_replaces_or_joins_the_data(command):
    before = Path("data.csv").read_bytes()
    assert "an input itself" in refusal(f"{command} --data data.csv --out ./data.csv --overwrite")
    assert "read as data" in refusal(f"{command} --data . --out data.csv --overwrite")
    assert "read as data" in refusal(f"{command} --data d*.csv --out done.csv")
    assert "not .xlsx" in refusal(f"{command} --data data.csv --out next.xlsx")
    assert Path("data.csv").read_bytes() == before


def test_no_result_replaces_the_plan_or_the_plant_file():
    assert "an input itself" in refusal("forecast model --data data.csv --plan p.csv --out p.csv --overwrite")
    assert "an input itself" in refusal("check plant.yaml --data data.csv --out plant.yaml --overwrite")


def test_the_version_is_that_of_the_newest_change_log_entry(capsys):
    run("--version")
    newest = (Path(__file__).parents[2] / "CHANGELOG.md").read_text().split("## ")[1].split()[0]
    assert capsys.readouterr().out == f"stgraph {newest}\n"
