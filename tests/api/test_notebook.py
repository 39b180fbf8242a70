"""What a notebook's user passes in and is shown: arrays and frames, classes, callbacks and HTML."""

import sys
from html.parser import HTMLParser

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import stgraph
from stgraph import StgraphError
from tests.plants import tank, tank_history

HISTORY = tank_history(200)
SENSORS = list(HISTORY)[1:]


@pytest.fixture(scope="module")
def model():
    return stgraph.train(tank(), HISTORY, "ridge")


def polars(frame):
    return pytest.importorskip("polars", reason="it is one of the dev extras").from_pandas(frame)


@pytest.mark.parametrize("convert", [pa.table, polars, lambda frame: frame.to_records(index=False)])
def test_any_table_reads_as_a_dataframe_does(model, convert):
    plan = pd.DataFrame({"valve": [40.0, 60.0]})
    pd.testing.assert_frame_equal(model.forecast(convert(HISTORY), convert(plan)), model.forecast(HISTORY, plan))


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_an_array_has_the_sensors_in_the_plants_order(model, convert):
    ours = model.forecast(convert(HISTORY[SENSORS].to_numpy()), convert([40.0, 60.0]))
    assert list(ours["forecast"]) == list(model.forecast(HISTORY, pd.DataFrame({"valve": [40, 60]}))["forecast"])


def test_a_numbered_node_is_that_column_of_an_array():
    values = HISTORY[SENSORS].to_numpy()
    recording = stgraph.read(nx.DiGraph([(3, 0), (0, 2)], step="1s", window=4, horizon=2), values)
    np.testing.assert_array_equal(recording.values, values[:, [3, 0, 2]])


@pytest.mark.parametrize(
    ("plant", "shape", "words"),
    [
        (tank(), (4, 200), "4 columns, in this order: valve, inlet_temp"),
        (tank(), (9, 4, 2), "a row for each step"),
        (tank(stages={"tank": ["level", "out*"]}), (200, 4), "no names for the plant's patterns"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(plant, shape, words):
    with pytest.raises(StgraphError, match=words):
        stgraph.read(plant, np.zeros(shape))


def run_cell(monkeypatch, layer="torch.nn.LazyLinear(graph.horizon)"):
    cell = f"""
import stgraph, torch
class Mine(stgraph.Model):
    def __init__(self, settings, graph):
        super().__init__(settings, graph)
        self.layer = {layer}
    def forward(self, batch):
        return self.layer(batch.past[..., self.graph.targets].mT).mT
"""
    exec(cell, names := {"__name__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Mine", names["Mine"], raising=False)
    return names["Mine"]


def test_a_class_from_a_notebook_reopens_where_it_is_defined(monkeypatch, tmp_path):
    with monkeypatch.context() as notebook:
        trained = stgraph.train(tank(), HISTORY, run_cell(notebook), overrides=["trainer.max_steps=5"], out=tmp_path)
    with pytest.raises(StgraphError, match=r"class Mine of a notebook.*define or import it first"):
        stgraph.load(tmp_path)
    run_cell(monkeypatch, "torch.nn.Linear(3, 3)")
    with pytest.raises(StgraphError, match="Mine has changed since its weights were saved: size mismatch"):
        stgraph.load(tmp_path)
    run_cell(monkeypatch)
    loaded = stgraph.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.forecast(HISTORY), trained.forecast(HISTORY))
    pd.testing.assert_frame_equal(loaded.loss_curves, trained.loss_curves)
    assert list(loaded.loss_curves["step"]) == [0, 5, 1]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.text += text


def test_names_stay_text_in_html():
    name = "<script>a & b</script>"
    graph = nx.DiGraph([("valve", name)], name=name, step="1min", window=4, horizon=2)
    plant, history = stgraph.load_plant(graph), HISTORY.rename(columns={"level": name})
    result = stgraph.benchmark(plant, history, "ridge")
    model = result.models["ridge"]
    for shown in (plant, result, model, model.plant, model.forecaster.graph, stgraph.check(plant, history)):
        page = Page(shown._repr_html_())
        assert name in page.text
        assert "script" not in page.tags


def test_a_large_plant_is_shown_small():
    plant = stgraph.load_plant(nx.path_graph(600), step="1s", window=4, horizon=2)
    assert len(plant._repr_html_() + repr(plant)) < 6000
    assert "and 1,178 more" in plant._repr_html_()
