"""No result replaces the data that it came from, or lies where it would be read as data the next time."""

from pathlib import Path

import pytest
import yaml

import stgraph
from stgraph.errors import StgraphError
from tests.plants import tank, tank_history

HISTORY = tank_history(400)
CALLS = {
    "benchmark": lambda data, out: stgraph.benchmark(tank(), data, "last", out=out),
    "tune": lambda data, out: stgraph.tune(tank(), data, "ridge", out=out),
    "run": lambda data, out: stgraph.run("promix-comparison", tank(), data, out=out),
    "classify": lambda data, out: stgraph.classify(tank(), data, out=out),
    "graph": lambda data, out: stgraph.train(tank(), data, "last").graph(data, out),
}
FILE_WRITERS = {
    "check": lambda model, data: stgraph.check(tank(), data).save,
    "monitor": lambda model, data: model.monitor(data).save,
    "monitor's report": lambda model, data: model.monitor(data).report,
    "benchmark's report": lambda model, data: stgraph.benchmark(tank(), data, "last").write_report,
}
STUDY = "title: Only the last value\nreference: last\nvariants:\n  last: {model: last}\n"


@pytest.fixture(scope="module")
def model():
    return stgraph.train(tank(), HISTORY, "last")


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    HISTORY.to_csv("data/export.csv", index=False)
    return tmp_path / "data" / "export.csv"


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_refused(export, reason, write, *arguments, **options):
    before = contents(export.parents[1])
    with pytest.raises(StgraphError, match=reason):
        write(*arguments, **options)
    assert contents(export.parents[1]) == before


@pytest.mark.parametrize("read_first", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_no_call_writes_its_tables_into_the_folder_that_it_reads(name, read_first, export):
    data = stgraph.read(tank(), "data")[10:] if read_first else [export.parent]
    assert_refused(export, "lies among the data", CALLS[name], data, "data/results")


@pytest.mark.parametrize("name", FILE_WRITERS)
def test_a_result_never_replaces_its_data_even_from_another_directory(name, model, export, monkeypatch):
    write = FILE_WRITERS[name](model, "data/export.csv")
    monkeypatch.chdir("data")
    assert_refused(export, "is an input itself", write, "export.csv", overwrite=True)


@pytest.mark.parametrize("name", ["check", "monitor"])
def test_tables_are_saved_beside_a_file_but_not_into_a_folder_of_data(name, model, export):
    assert_refused(export, "lies among the data", FILE_WRITERS[name](model, "data"), "data/result.csv")
    FILE_WRITERS[name](model, "data/export.csv")("data/result.csv")
    assert Path("data/result.csv").read_text().startswith("time,")


def test_a_side_table_does_not_replace_the_data_of_a_recording(model, export):
    recording = stgraph.read(tank(), export.rename("data/m.alarms.csv"))
    assert_refused(export, "is an input itself", model.monitor(recording[10:]).save, "data/m.csv", overwrite=True)


def test_a_check_does_not_replace_its_plant_file(export):
    Path("plant.yaml").write_text(yaml.safe_dump(tank().content()))
    assert_refused(export, "is an input itself", stgraph.check("plant.yaml", export).save, "plant.yaml", overwrite=True)


@pytest.mark.parametrize("name", ["benchmark", "tune", "run"])
def test_a_folder_of_results_is_not_saved_among_the_data_later(name, export):
    Path("study.yaml").write_text(STUDY)
    result = {
        "benchmark": lambda: stgraph.benchmark(tank(), "data", "last"),
        "tune": lambda: stgraph.tune(tank(), "data", "ridge", trials=1),
        "run": lambda: stgraph.run("study.yaml", tank(), "data"),
    }[name]()
    assert_refused(export, "lies among the data", result.save, "data/results")


def test_a_classifier_spares_its_data_and_its_labels(export):
    Path("classes").mkdir()
    labels = Path("classes/model-labelled.csv")
    labels.write_text(
        "start,end,label\n" + "".join(f"{HISTORY.time[n]},{HISTORY.time[n + 15]},leak\n" for n in range(20, 380, 40))
    )
    result = stgraph.classify(tank(), "data", labels, overrides=["trainer.max_steps=2", "classifier.baselines=false"])
    assert_refused(export, "lies among the data", result.save, "data/results")
    assert_refused(export, "is an input itself", result.save, "classes", overwrite=True)


def test_nothing_is_written_where_a_pattern_would_read_it(model, export):
    assert_refused(export, "lies among the data", model.plot, "data/*", out="data/forecast.svg")
    assert_refused(export, "lies among the data", stgraph.draw_plant, tank(), "data/*", out="data/plant.svg")
    options = {"data": "data/*", "record": "data/live.sqlite", "steps": 1, "port": 0, "opcua_port": None}
    assert_refused(export, "lies among the data", stgraph.serve, model, **options)


def test_a_saved_model_does_not_name_its_data(export):
    stgraph.train(tank(), export, "last", out="model")
    assert {b"export.csv" in path.read_bytes() for path in Path("model").iterdir()} == {False}
