import pickle

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.arrays import row_blocks
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.rows import blocks_of, rows_of
from stgraph.monitor.settings import MonitorSettings
from tests.monitor.rigs import from_row, of, pipe_history, pipe_model
from tests.plants import LEVEL_GAIN, tank, tank_history


def rough_history(rows, seed):
    rng, data = np.random.default_rng(seed), pipe_history(rows, seed, inlet_shift=from_row(rows - 120, 5, rows))
    gauges = data.columns[2:]
    faults = rng.choice([0, np.nan], (rows, len(gauges)), p=[0.96, 0.04])
    faults[np.arange(rows), rng.integers(len(gauges), size=rows)] = rng.choice([0, 9, -9], rows, p=[0.9, 0.05, 0.05])
    data[gauges] += faults
    return data


@pytest.mark.parametrize("seed", range(1, 4))
def test_later_rows_change_nothing(seed):
    data, cut = rough_history(300, seed), 150 + 40 * seed
    whole, part = pipe_model().monitor(data), pipe_model().monitor(data[:cut])
    pd.testing.assert_frame_equal(whole.readings[: len(part.readings)], part.readings)
    pd.testing.assert_frame_equal(whole.alarms[:cut], part.alarms)


def test_a_replay_rebuilds_the_state_and_memory_stays_flat():
    model = pipe_model()
    recording, unbroken = model.read(rough_history(2400, 1)), Monitor(model.forecaster)
    seen, sizes = [], []
    for block in blocks_of(recording):
        seen.append(unbroken.assess(block))
        sizes.append(len(pickle.dumps(unbroken)))
    value, status, _, score = (np.concatenate(each)[2200:] for each in list(zip(*seen, strict=True))[:4])
    restarted = model.monitor(recording, since=recording.times[2200])
    assert unbroken.memory < 2200
    assert np.array_equal(restarted.status, status)
    np.testing.assert_allclose(restarted.tables()[1], value, atol=0.01)
    np.testing.assert_allclose(restarted.alarms["score"], score, atol=0.05)
    assert sizes[-1] < 1.05 * sizes[2]


def test_the_pieces_are_the_table_and_the_table_is_what_each_step_gave(monkeypatch):
    monkeypatch.setattr("stgraph.monitor.result.PIECE", 500)
    monkeypatch.setattr(row_blocks, "__defaults__", (300,))
    monkeypatch.setattr("stgraph.monitor.rows.BLOCK_CELLS", 300)
    model, data = pipe_model("sensors: {wall1: {valid: [0, 100]}}"), rough_history(200, 1)
    data.loc[[0, 90], "wall1"] = 999
    data.loc[:100, "ambient"] = 0.0
    data.loc[50, "ambient"] = np.nan
    watched, monitor = (
        model.monitor(data, correction="median"),
        Monitor(model.forecaster, MonitorSettings(0.01, "median")),
    )
    seen = [monitor.step(row) for row in rows_of(watched.recording)]
    for name in ("raw", "value"):
        np.testing.assert_array_equal(watched.readings[name], np.ravel([getattr(each, name) for each in seen]))
    np.testing.assert_allclose(watched.alarms["score"], [each.score for each in seen], rtol=1e-4)
    assert list(watched.events["description"]) == [
        event.description
        for event in sorted({e.key: e for each in seen for e in each.events}.values(), key=lambda e: e.start)
    ]
    assert of(watched, "ambient")["value"][50] == 0
    pd.testing.assert_frame_equal(pd.concat(watched.pieces(), ignore_index=True), watched.readings)


def test_the_false_alarm_rate_is_the_one_chosen():
    normal = pipe_history(8000)
    assert 0.04 < pipe_model().monitor(normal, false_alarms=0.2).alarms["alarm"].mean() < 0.25
    assert pipe_model().monitor(normal).alarms["alarm"].mean() < 0.015


def test_lone_spikes_and_gaps_raise_no_alarm():
    assert pipe_model().monitor(rough_history(2120, 2)[:2000]).alarms["alarm"].mean() < 0.03


@pytest.mark.parametrize("seed", range(1, 4))
def test_an_event_names_the_source_and_not_what_it_drags_along(seed):
    data = pipe_history(seed=seed, inlet_shift=from_row(200, 6) - from_row(260, 6))
    watched = pipe_model().monitor(data)
    event = watched.events.loc[watched.events["alarms"].idxmax()]
    assert data["time"][200] <= event["start"] <= data["time"][205]
    assert data["time"][259] <= event["end"] <= data["time"][300]
    assert event["suspects"][0] == watched.alarms["suspect"][250] == "inlet"
    assert watched.alarms["suspect"].notna().equals(watched.alarms["alarm"] == 1)
    assert not watched.drifted


def test_a_late_value_is_judged_when_it_becomes_known():
    data = pipe_history(100)
    outlet = of(pipe_model("sensors: {outlet: {delay: 5min}}").monitor(data), "outlet")
    np.testing.assert_array_equal(outlet["raw"], data["outlet"].shift(5))


def test_dynamics_are_identified_and_follow_a_change():
    model, data = stgraph.train(tank(), tank_history(), "last"), tank_history(2400, seed=1)
    data.loc[800:, "level"] = 100 + (data["level"][800:] - 100) / 2
    found = model.monitor(data[:800]).dynamics.set_index("target")
    assert found["gain"].to_dict() == pytest.approx({"level": LEVEL_GAIN, "outlet_temp": 0.8}, rel=0.05)
    assert found["delay_seconds"].to_dict() == {"level": 120, "outlet_temp": 300}
    assert found["time_constant_seconds"].to_dict() == pytest.approx(
        {"level": 60 / np.log(2), "outlet_temp": 0}, abs=10
    )
    later = model.monitor(data).dynamics.set_index("target")
    assert later["gain"]["level"] == pytest.approx(LEVEL_GAIN / 2, rel=0.1)


def test_awkward_plants_can_be_monitored():
    data = tank_history(200).assign(inlet_temp=np.nan, valve=3.0)
    alone = tank(stages={"feed": [], "tank": ["level"]}, targets=["level"], controls=[], edges=[])
    for plant in (tank(), alone):
        watched = stgraph.train(plant, data, "last").monitor(data.assign(valve=4.0))
        assert np.isfinite(watched.alarms["score"]).all()
        np.testing.assert_array_equal(*watched.tables())
