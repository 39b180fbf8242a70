import gc
import sqlite3
import sys
from contextlib import closing

import pytest

import stgraph
from stgraph.data.reading import align
from stgraph.live import history
from stgraph.live.pipeline import Pipeline
from stgraph.live.record import FORMAT, Record
from stgraph.live.sources import readings_of
from stgraph.monitor.monitor import Monitor
from tests.monitor.classes.lines import quick, tank_runs
from tests.plants import tank
from tests.services import Api, later_rows, query, scripted, serving, tank_model


def opened(path, kind="script"):
    return Record(path, tank_model().plant, kind, kind)


def change(path, sql):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)


def test_what_is_not_ours_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, " * 20)
    change(tmp_path / "other.db", "CREATE TABLE rows (at)")
    for name, message in (("notes.txt", "cannot be opened as a live record"), ("other.db", "some other database")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(stgraph.StgraphError, match=message):
            opened(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_one_writer_one_kind_of_source_and_no_later_format(tmp_path):
    with scripted(tmp_path) as live, pytest.raises(stgraph.StgraphError, match="another service"):
        opened(live.record)
    with pytest.raises(stgraph.StgraphError, match="has the source 'script', not 'replay'"):
        opened(live.record, "replay")
    change(live.record, f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(stgraph.StgraphError, match="upgrade stgraph"):
        opened(live.record)


@pytest.mark.parametrize(("left", "found"), [("pending", "expired"), ("writing", "unknown")])
def test_advice_does_not_outlive_its_service(tmp_path, left, found):
    with scripted(tmp_path) as live:
        pass
    change(live.record, f"UPDATE advice SET state = '{left}'")
    with opened(live.record):
        assert list(query(live.record, "SELECT state FROM advice").state) == [found]


def test_the_api_reads_trends_and_alarms_from_it(tmp_path):
    rows = later_rows(70)
    rows.loc[50:, ["level", "outlet_temp"]] += 30
    with scripted(tmp_path, rows, goal=None) as live:
        live.advance(25)
        assert live.api.state()["alarms"][0]["began"].startswith("2024-04-01T00:5")
        found = live.api.request("GET", "api/history?sensor=valve&rows=3&until=2024-04-01T00:40:00").json()
        assert found["times"] == [f"2024-04-01T00:{minute}:00" for minute in (38, 39, 40)]
        assert found["sensors"]["valve"]["value"] == list(rows.valve[38:41])
        assert "did you mean 'valve'" in live.api.request("GET", "api/history?sensor=valv").json()["error"]


def test_it_holds_the_regimes_and_anomaly_classes_that_the_api_shows(tmp_path):
    history, episodes = tank_runs()
    stgraph.classify(tank(), history, episodes, overrides=quick(), out=tmp_path / "classifier")
    rows, record = later_rows(40), tmp_path / "live.sqlite"
    with serving(tank_model(), data=rows, record=record, classifier=tmp_path / "classifier", pace="1h") as addresses:
        state = Api(addresses.dashboard).until(lambda state: state["time"])
    assert set(state["classes"]) == {"normal", "hunting", "leak"}
    found = query(record, "SELECT * FROM rows").iloc[0]
    assert found["class"] == max(state["classes"], key=state["classes"].get)
    assert found.regime == tank_model().regimes(rows).regime[0]


def test_memory_does_not_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "SPARE", 5)
    forecaster, blocks = tank_model().forecaster, []
    pipeline = Pipeline(forecaster, 0.9, Monitor(forecaster), None, None, None)
    with opened(tmp_path / "live.sqlite") as record:
        for row, reading in enumerate(readings_of(align(forecaster.plant, later_rows(701)))):
            record.add(pipeline.step(reading))
            if row in (300, 700):
                gc.collect()
                blocks.append(sys.getallocatedblocks())
    assert blocks[1] - blocks[0] < 1200  # caches come and go by a few hundred; a step kept for each row is far more
    assert len(pipeline.history.values) == pipeline.history.size
