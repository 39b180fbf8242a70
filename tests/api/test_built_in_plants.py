import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.api.job import Job
from stgraph.cli import main
from stgraph.errors import StgraphError
from stgraph.simulate.registry import simulated
from tests.plants import tank, tank_history

SENSORS = {
    "sinter": 42,
    "sinter-calm": 183,
    "sinter-noisy": 221,
    "blast-furnace": 27,
    "blast-furnace-full": 580,
    "extrusion": 23,
    "extrusion-full": 232,
}


@pytest.mark.parametrize("name", simulated())
def test_a_built_in_plant_supplies_its_own_data_and_uses_all_of_it(name):
    short = {"simulator.rows": 400}
    recording = stgraph.read(name, overrides=short)
    assert len(recording.plant.sensors) == SENSORS[name]
    assert set(stgraph.simulate(name, overrides=short)) - set(recording.plant.sensors) <= {"time", "run"}
    assert recording.mask.any(axis=0).all()
    assert len(recording.origins()) > 40


def test_the_command_writes_what_python_gives_and_overwrites_nothing(tmp_path):
    out = tmp_path / "line.csv"
    command = ["simulate", "extrusion", "--out", str(out), "--seed", "5", "--truth", "simulator.runs=1"]
    with pytest.raises(SystemExit, match="0"):
        main(command)
    expected = stgraph.simulate("extrusion", seed=5, overrides=["simulator.runs=1"])
    assert np.allclose(pd.read_csv(out).drop(columns="time"), expected.drop(columns="time"))
    assert {path.stem for path in tmp_path.iterdir()} == {"line", "line.edges", "line.labels", "line.results"}
    out.unlink()
    with pytest.raises(SystemExit, match=r"line\.edges\.csv already exists"):
        main(command)
    assert not out.exists()


def test_a_fault_can_be_given_as_an_override():
    words = ["simulator.rows=40", "simulator.faults=[{kind:wet_ore,start:20,stop:30}]"]
    extra = stgraph.simulate("sinter", overrides=words) - stgraph.simulate("sinter", overrides=words[:1])
    assert list(extra["ore_moisture"]) == pytest.approx([0] * 20 + [1.5] * 10 + [0] * 10, abs=1e-3)


def test_a_recording_passes_only_with_the_plant_that_read_it():
    recording = stgraph.read(tank(), tank_history(100))
    assert Job.of(tank()).recording(recording) is recording
    with pytest.raises(StgraphError, match="another plant, which differs in window"):
        Job.of(tank(), ["plant.window=4"]).recording(recording)


def test_a_recording_passes_though_reading_froze_a_tags_states():
    history = tank_history(100).assign(valve=["manual", "cascade", "remote", "manual"] * 25)
    recording = stgraph.read(tank(), history)
    assert Job.of(tank()).recording(recording) is recording


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: stgraph.read(tank()), "history with --data"),
        (lambda: stgraph.simulate(tank()), "only built-in plants"),
        (lambda: stgraph.simulate("skab"), "skab has no simulator"),
        (lambda: stgraph.download("sinter"), "not a public data set"),
        (lambda: stgraph.read(tank(), tank_history(), overrides=["simulator.rows=5"]), "no effect on recorded data"),
        (lambda: stgraph.simulate("sinter", seed=1, overrides=["simulator.seed=2"]), "given twice"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(StgraphError, match=message):
        mistake()
