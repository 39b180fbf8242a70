from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from stgraph.io.times import SECOND
from stgraph.live import trends
from stgraph.live.record import LiveRecord
from stgraph.live.trends import TrendSettings
from stgraph.monitor.reasons import Reason
from stgraph.monitor.rows import Status
from tests.plants import LEVEL_GAIN
from tests.services import later_rows, scripted, tank_model

MINUTE, ROWS = 60 * SECOND, 1500


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setattr(trends, "SETTINGS", TrendSettings(block=8, most_rows=200, slices=20))
    with LiveRecord(tmp_path / "live.sqlite", tank_model().plant, "replay", "replay") as record:
        yield record


def fill(record, times, values, corrected=(), summarised=True):
    def add(db):
        for row, (at, value) in enumerate(zip(times.tolist(), values.tolist(), strict=True)):
            judged = (1e6, Status.CORRECTED, Reason.SPIKE) if row in corrected else (value, Status.OK, Reason.NONE)
            db.execute("REPLACE INTO rows VALUES (?, '', '', 0, 0, 0, 0, '', '', '')", (at,))
            cell = (at, record.ids[0], judged[0], value, *judged[1:])
            db.execute("REPLACE INTO cells VALUES (?, ?, ?, 0, ?, ?, ?, 0)", cell)
            if summarised:
                record.trends.summarise(db, at)

    record.db.write(add)


def read(record, since=0, until=2**60, zone=None):
    found = record.trends.read(["valve"], since, until, zone)
    return pd.DataFrame(found["sensors"]["valve"]), found["breaks"]


@pytest.mark.parametrize("summarised", [True, False])
def test_a_long_trend_is_short_but_keeps_every_spike_correction_and_break(record, summarised):
    times, values = np.arange(ROWS) * MINUTE, np.random.default_rng(0).normal(size=ROWS)
    times[703:] += 30 * 60 * MINUTE
    values[[101, 655, 1498]] = 50, -60, 70
    fill(record, times, values, corrected=[900], summarised=summarised)
    trend, breaks = read(record)
    assert len(trend) <= 3 * 21
    assert {50, -60, 70} <= set(trend.value) <= set(values)
    assert trend[trend.status == "corrected"][["raw", "value"]].to_numpy().tolist() == [[1e6, values[900]]]
    assert breaks == [["1970-01-01T11:42:00", "1970-01-02T17:43:00"]]
    assert list(trend.run) == list(trend.times > breaks[0][0])
    assert record.db.one("SELECT count(*) FROM blocks") == summarised * 187

    close, _ = read(record, *times[[690, 710]].tolist())
    assert list(close.value) == list(values[690:711])
    assert list(close.run) == [0] * 13 + [1] * 8
    assert read(record, *(times[[703, 710]] - MINUTE).tolist())[1] == breaks
    assert read(record, int(times[705]))[1] == []


def test_rows_that_come_again_replace_their_blocks(record):
    times, values = np.arange(ROWS) * MINUTE, np.zeros(ROWS)
    fill(record, times, values + (times == times[1003]))
    fill(record, times[1001:], values[1001:])
    assert set(read(record)[0].value) == {0}


def test_times_are_on_the_clock_of_the_zone(record):
    autumn = pd.date_range("2024-10-27T00:59", periods=2, freq="1min").as_unit("us").asi8
    fill(record, autumn, np.zeros(2))
    trend, breaks = read(record, zone=ZoneInfo("Europe/Berlin"))
    assert (list(trend.times), breaks) == (["2024-10-27T02:59:00+02:00", "2024-10-27T02:00:00+01:00"], [])


def test_alike_episodes_come_from_the_record_and_say_what_followed(tmp_path):
    rows = later_rows(140)
    rows.iloc[105:130, 1:] = rows.iloc[40:65, 1:].to_numpy()
    with scripted(tmp_path, rows, goal=None) as live:
        live.advance(100)
        why = live.api.request("GET", "api/explanation?sensor=level").json()
        assert live.api.request("GET", "api/explanation?sensor=valve").json() is None
        (driver, *_) = live.api.request("GET", "api/drivers?sensor=level").json()["drivers"]
    first = why["episodes"][0]
    assert (first["time"], first["close"]) == (rows.time[64].isoformat(), True)
    assert first["change"] == pytest.approx(rows.level[64 + why["step"]] - rows.level[64])
    assert (driver["source"], driver["sign"]) == ("valve", "positive")
    assert driver["gain"][0] == pytest.approx(LEVEL_GAIN, rel=0.05)
