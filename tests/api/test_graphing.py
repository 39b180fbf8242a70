import re
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.cli import main
from stgraph.files.layouts import GRAPH, foreign_files
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import Response
from stgraph.plant.binding import bind
from tests.held_level import HELD, held_level
from tests.plants import LEVEL_GAIN, plant_from, tank, tank_history

EDGES = [
    {"from": "valve", "to": "level", "lag": "2min", "sign": "positive"},
    {"from": "inlet_temp", "to": "outlet_temp", "lag": "12min"},
    {"from": "level", "to": "outlet_temp", "lag": "1min"},
]
ODD = "=<b>$x$: #1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, history = tmp_path_factory.mktemp("graph"), tank_history(1500)
    history[ODD] = -history.inlet_temp.shift(9).bfill() + np.random.default_rng(1).normal(0, 0.1, 1500)
    history.to_csv(folder / "data.csv", index=False)
    plant = tank(edges=EDGES, stages={"vent": [ODD]})
    stgraph.train(plant, history[:1200], "lagnet", overrides={"trainer.max_steps": 100}, out=folder / "model")
    with pytest.raises(SystemExit, match="0"):
        main(["graph", str(folder / "model"), "--data", str(folder / "data.csv"), "--out", str(folder / "out")])
    return folder / "out"


def test_each_edge_gets_its_lag_sign_and_verdict(folder):
    edges = pd.read_csv(folder / "edges.csv")
    assert list(edges)[:5] == ["source", "target", "weight", "lag_seconds", "declared"]
    assert edges.weight.is_monotonic_decreasing
    edges = edges.set_index(["source", "target"])
    facts = edges[["lag_seconds", "sign", "verdict", "stability"]].T.to_dict("list")
    assert facts["valve", "level"] == [120, "positive", "confirmed", 1]
    assert facts["inlet_temp", "outlet_temp"] == [300, "positive", "different lag", 1]
    assert facts["inlet_temp", f"'{ODD}"] == [540, "negative", "new", 1]
    assert edges.verdict["level", "outlet_temp"] == "unsupported"
    assert edges.forecast_loss["valve", "level"] > 1
    assert abs(edges.forecast_loss["level", "outlet_temp"]) < edges.forecast_loss["inlet_temp", "outlet_temp"] / 10


def test_the_revised_plant_file_loads_with_the_true_lags(folder):
    plant = bind(stgraph.load_plant(folder / "plant.revised.yaml"), [*tank_history(), ODD])
    assert {(link.source, link.target): link.lag for link in plant.links} == {
        ("valve", "level"): 120,
        ("inlet_temp", "outlet_temp"): 300,
        ("level", "outlet_temp"): 60,
        ("inlet_temp", ODD): 540,
    }


def test_the_step_response_is_the_true_one(folder):
    rows = pd.read_csv(folder / "step_responses.csv").query("target == 'level'")
    truth = LEVEL_GAIN * (1 - 0.5 ** (rows.step - 2).clip(0))
    np.testing.assert_allclose(rows.response / rows["size"], truth, atol=0.05)
    assert (rows.low <= rows.response).all()
    assert 0 < (rows.high - rows.low).iloc[-1] < 0.1 * rows.response.iloc[-1]
    gain = pd.read_csv(folder / "gains.csv").set_index("target").gain["level"]
    assert rows.response.iloc[-1] == pytest.approx(gain * rows["size"].iloc[-1], rel=0.02)


def test_a_folder_without_gains_is_overwritten_but_a_users_gains_are_not(folder, tmp_path):
    out = shutil.copytree(folder, tmp_path / "out")
    (out / "gains.csv").unlink()
    assert not list(foreign_files(out, GRAPH))
    (out / "gains.csv").write_text("loop,gain\n")
    assert list(foreign_files(out, GRAPH)) == [Path("gains.csv")]
    assert not list(foreign_files(folder, GRAPH))


def test_the_other_files_open_and_keep_names_as_text(folder):
    assert nx.read_graphml(folder / "graph.graphml").edges["inlet_temp", ODD]["lag_seconds"] == 540
    assert pd.read_csv(folder / "adjacency/prior.csv", index_col=0).loc["valve", "level"] > 0
    page = (folder / "report.html").read_text()
    assert "not causes" in page
    assert "rises with valve after 2 min" in page
    assert "<b>$x" not in page
    assert (folder / "pictures/edges.svg").exists()


def test_a_plant_with_no_edges_and_no_controls_still_gets_a_page(tmp_path):
    history = tank_history(300).assign(outlet_temp=np.random.default_rng(0).normal(size=300))
    plant = tank().parse(
        tank().content() | {"stages": {"a": "outlet_temp"}, "targets": "a", "controls": [], "edges": []}
    )
    graph = stgraph.train(plant, history, "last").graph(history, tmp_path / "out")
    assert (list(graph.nodes), list(graph.edges)) == (["outlet_temp"], [])
    assert (tmp_path / "out/report.html").exists()


def test_tags_that_clash_with_a_column_or_with_xml(tmp_path):
    names = {"valve": "a\x01b", "inlet_temp": "source", "outlet_temp": "target"}
    content = {"stages": {"all": list(names.values())}, "targets": ["target"], "controls": ["a\x01b"]}
    plant = type(tank()).parse({"name": "odd", "step": "1min", "window": 8, "horizon": 2} | content)
    history = tank_history(200).rename(columns=names)
    stgraph.train(plant, history, "last").graph(history, tmp_path / "out")
    assert set(nx.read_graphml(tmp_path / "out/graph.graphml")) == {"a\\x01b", "source", "target"}
    assert (tmp_path / "out/adjacency/prior.csv").read_text().startswith("source,a\x01b,source,target")
    ElementTree.parse(tmp_path / "out/pictures/plant.svg")


def test_under_feedback_every_output_tells_the_story_of_the_gains(tmp_path):
    """The valve opens in the very row in which the level falls, so one step shows the wrong sign."""
    history, plant = (
        held_level(),
        plant_from(HELD).changed({"edges": [{"from": "valve", "to": "level", "sign": "negative"}]}),
    )
    graph = stgraph.train(plant, history, "last").graph(history, out := tmp_path / "out")
    edge = graph.edges["valve", "level"]
    assert (edge["verdict"], edge["sign"], edge["lag_seconds"]) == ("confirmed", "positive", 120)
    assert edge["gain"] == pytest.approx(1, abs=0.15)
    assert graph.nodes["valve"]["follows"] == "level"
    assert float(re.findall(r"rises with valve after (\S+) min: \+", graph.graph["summary"])[0]) == pytest.approx(
        2, abs=0.2
    )
    for words in ("rises with valve after", "valve follows level", "declared negative but looks positive"):
        assert words in graph.graph["summary"]
        assert words in (out / "report.html").read_text()
    links = bind(stgraph.load_plant(out / "plant.revised.yaml"), history).links
    assert [(link.lag, link.sign) for link in links if link.target == "level"] == [(120, "positive")]


def test_a_gain_that_is_not_identified_has_a_step_test_and_no_curve_sign_or_absence(tmp_path):
    history = tank_history(400).assign(valve=50.0)
    graph = stgraph.train(tank(), history, "last").graph(history, tmp_path / "out")
    assert graph.edges["valve", "level"]["verdict"] == "not identified"
    assert "sign" not in graph.edges["valve", "level"]
    assert "step valve up and down" in graph.graph["summary"]
    assert pd.read_csv(tmp_path / "out/step_responses.csv").empty
    assert not (tmp_path / "out/pictures/step_responses.svg").exists()


@pytest.mark.parametrize(("rows", "verdict"), [(600, "confirmed"), (120, "not identified")])
def test_a_model_saved_without_gains_takes_them_from_enough_rows(folder, rows, verdict):
    model = stgraph.load(folder.parent / "model")
    model.forecaster = replace(model.forecaster, process_model=None)
    graph = model.graph(pd.read_csv(folder.parent / "data.csv")[:rows])
    assert graph.edges["valve", "level"]["verdict"] == verdict
    assert graph.edges["inlet_temp", "outlet_temp"]["lag_seconds"] == 300


def test_a_gain_without_timing_shows_no_lag_and_no_curve(tmp_path):
    model = stgraph.train(tank(edges=[]), history := tank_history(400), "last")
    untimed = Response("valve", "outlet_temp", "identified", 1, 0.5, 1.5, dead_time=3, settling=9, untimed=True)
    model.forecaster = replace(model.forecaster, process_model=ProcessModel(model.plant, [untimed], [], [], {}))
    graph = model.graph(history, tmp_path / "out")
    assert np.isnan(graph.edges["valve", "outlet_temp"]["lag_seconds"])
    assert "rises with valve: +1 per unit (0.5 to 1.5), timing not identified" in graph.graph["summary"]
    assert pd.read_csv(tmp_path / "out/step_responses.csv").empty


def test_an_unknown_lag_that_is_not_seen_stays_unknown(tmp_path):
    plant = tank(edges=[{"from": "level", "to": "inlet_temp", "lag": "unknown"}], controls=[])
    graph = stgraph.train(plant, history := tank_history(300), "last").graph(history, tmp_path / "out")
    assert np.isnan(graph.edges["level", "inlet_temp"]["lag_seconds"])
    assert "lag unknown" in (tmp_path / "out/pictures/plant.svg").read_text()
    assert "to: inlet_temp, lag: unknown" in (tmp_path / "out/plant.revised.yaml").read_text()
