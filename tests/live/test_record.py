import gc
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.io.reading import align
from stgraph.live import database, history
from stgraph.live.database import FORMAT
from stgraph.live.pipeline import Pipeline
from stgraph.live.record import LiveRecord
from stgraph.live.sources import readings_of
from stgraph.monitor.monitor import Monitor
from tests.monitor.classifier.lines import quick, tank_runs
from tests.plants import tank, tank_history
from tests.services import LIMITS, Api, eventually, later_rows, query, scripted, serving, steady_rows, tank_model


def opened(path, kind="script"):
    return LiveRecord(path, tank_model().plant, kind, kind)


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


def replay(path, model=None, rows=60, **options):
    options |= {"pace": "0", "port": 0, "opcua_port": None}
    return stgraph.serve(model or tank_model(), data=later_rows()[:rows], record=path, **options)


@pytest.mark.parametrize("version", [1, 2])
def test_a_record_of_an_older_format_opens_whole_and_is_continued(tmp_path, version):
    with scripted(tmp_path) as live:
        live.api.answer(live.api.state()["advice"], "confirm")
        live.advance(3)
    old = tmp_path / "old" / "live.sqlite"
    old.parent.mkdir()
    marks = f"PRAGMA application_id = {database.APPLICATION}; PRAGMA user_version = {version};"
    change(old, marks + "".join((database.SCRIPTS / f"record-{n + 1}.sql").read_text() for n in range(version)))
    for table in query(old, "SELECT name FROM sqlite_master WHERE type = 'table'").name:
        columns = ", ".join(query(old, f"SELECT * FROM {table}").columns)
        change(old, f"ATTACH '{live.record}' AS new; INSERT INTO {table} SELECT {columns} FROM new.{table}")
    change(old, "UPDATE outlooks SET radius = step")
    if version == 2:
        change(old, "INSERT INTO clipped SELECT at, sensor, step, forecast, 1000 FROM outlooks WHERE step = 2")
    before = {name: query(old, f"SELECT * FROM {name}") for name in ("readings", "forecasts", "rows", "advice")}
    with scripted(old.parent, first=34):
        assert query(old, "PRAGMA user_version").user_version[0] == FORMAT
    for name, rows in before.items():
        pd.testing.assert_frame_equal(query(old, f"SELECT * FROM {name}").loc[rows.index, rows.columns], rows)
    assert len(query(old, "SELECT * FROM rows")) == len(before["rows"]) + 1 == 5


def test_a_time_that_comes_twice_keeps_both_rows_and_goes_on_from_the_second(tmp_path):
    with scripted(tmp_path, goal=None) as live:
        again = [replace(row, raw=row.raw + 1) for row in live.source.rows[2:5]]
        live.source.rows[6:6] = [replace(again[0], starts_run=True), *again[1:]]
        live.advance(8)
        trend = live.api.request("GET", "api/history?sensor=valve").json()
    assert trend["sensors"]["valve"]["value"] == [50, 50, 51, 51, 51]
    found = query(live.record, "SELECT time, raw FROM readings WHERE sensor = 'valve'")
    assert list(found.groupby("time").raw.apply(sorted)) == [[50], [50], *[[50, 51]] * 3, [50]]


def test_recorded_bounds_stay_inside_valid(tmp_path):
    highest = later_rows()[:60].level.median()
    model = stgraph.train(tank(sensors=LIMITS | {"level": {"valid": [0, highest]}}), tank_history(), "last")
    replay(tmp_path / "live.sqlite", model)
    assert query(tmp_path / "live.sqlite", "SELECT upper FROM forecasts WHERE sensor = 'level'").upper.max() == highest


def test_rows_wait_while_another_program_holds_a_lock_and_nothing_is_written_to_the_plant(tmp_path):
    with scripted(tmp_path) as live, closing(sqlite3.connect(live.record)) as other:
        shown = live.api.state()
        other.execute("BEGIN EXCLUSIVE")
        assert "has locked" in live.api.answer(shown["advice"], "confirm").json()["error"]
        live.advance(5)
        assert "has locked" in live.api.state()["stale"]
        assert live.api.state()["time"] == shown["time"]
        other.rollback()
        assert live.api.until(lambda state: state["advice"]["state"] == "pending")["time"] > shown["time"]
        assert live.source.written == []
    assert len(query(live.record, "SELECT * FROM rows")) == 6
    assert list(query(live.record, "SELECT state FROM advice ORDER BY at").state) == ["failed", "pending"]


def test_a_plants_rows_wait_for_disk_space_and_a_replay_stops(tmp_path):
    forecaster = tank_model().forecaster
    pipeline = Pipeline(forecaster, 0.9, Monitor(forecaster), None, None, None)
    steps = list(map(pipeline.step, readings_of(align(forecaster.plant, steady_rows(50)))))

    def fill(record):
        record.db.one("PRAGMA max_page_count = 1")  # no more than it has
        for step in steps:
            record.add(step)

    with opened(tmp_path / "plant.sqlite", "plant") as record:
        fill(record)
        assert "disk is full); free some space" in record.db.problem
        record.db.one("PRAGMA max_page_count = 1000")
        eventually(record.db.flush)
        assert record.db.problem is None
    assert len(query(tmp_path / "plant.sqlite", "SELECT * FROM readings")) == 4 * len(steps)
    for kind, message in (("plant", r"the last \d+ entries were not recorded"), ("replay", "disk is full")):
        with pytest.raises(stgraph.StgraphError, match=message), opened(tmp_path / kind, kind) as record:
            fill(record)


def test_damage_anywhere_gets_a_message_and_the_file_is_left_alone(tmp_path):
    replay(tmp_path / "live.sqlite")
    whole, rng = (tmp_path / "live.sqlite").read_bytes(), np.random.default_rng(0)
    damaged = [whole[:page] + rng.bytes(4096) + whole[page + 4096 :] for page in range(0, len(whole), 4096)]
    for number, content in enumerate([whole[:5000], whole[: len(whole) // 2], *damaged]):
        (path := tmp_path / f"{number}.sqlite").write_bytes(content)
        with pytest.raises(stgraph.StgraphError, match="or is damaged"):
            opened(path, "replay")
        assert path.read_bytes() == content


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


def test_standing_events_keep_their_lines_across_a_restart(tmp_path, monkeypatch):
    rows = later_rows(130)
    rows.loc[36:, "outlet_temp"] += 30
    rows.loc[36:, "inlet_temp"] = np.nan
    with scripted(tmp_path, rows, goal=None) as live:
        live.advance(60)
        before = live.api.state()["alarms"]
    assert sorted((each["kind"] == "lost signal", each["standing"]) for each in before) == [(False, 1), (True, 1)]
    monkeypatch.setattr(
        "stgraph.live.record.LiveRecord.recent", lambda *given, recent=LiveRecord.recent: recent(given[0], 40)
    )
    with scripted(tmp_path, rows, goal=None, first=91) as live:
        live.advance(10)
        after = live.api.state()["alarms"]
    assert sorted((each["began"], each["standing"]) for each in after) == sorted((each["began"], 1) for each in before)
    assert min(each["last"] for each in after) > max(each["last"] for each in before)
