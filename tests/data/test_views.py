import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import stgraph
from stgraph.data.reading import record
from stgraph.data.scaler import Scaler
from stgraph.data.windows import actuals
from tests.plants import tank, tank_history
from tests.recordings import _, aligned_from, column, recording_from


def test_plain_readings_are_not_copied():
    recording = recording_from({"a": [1, _, 3]})
    assert recording.values is recording.measured is recording.readings
    assert not recording.stopped.any()


def test_a_held_late_value_is_scored_once_and_used_once_known():
    recording = recording_from({"lab": [5, 5, 5, 7, 7, _, 7, 7]}, sensors={"lab": {"delay": "90s", "held": True}})
    assert_array_equal(column(recording, "measured", "lab"), [5, _, _, 7, _, _, _, _])
    assert_array_equal(column(recording, "values", "lab"), [_, _, 5, 5, 5, 7, 7, 7])
    assert_array_equal(column(recording, "age", "lab")[2:], [2, 3, 4, 2, 3, 4])


def test_a_report_that_is_overtaken_never_replaces_the_newer_sample():
    recording = recording_from(
        {"lab": [1, 2, _, _, _, 3]}, reported={"lab": [4, 2, 6, 6, 6, 6]}, sensors={"lab": {"reported": "at"}}
    )
    assert_array_equal(column(recording, "values", "lab"), [_, _, 2, 2, 2, 2])
    assert_array_equal(column(recording, "measured", "lab"), [1, 2, _, _, _, 3])


def test_a_delay_between_events_follows_the_clock():
    recording = recording_from(
        {"lab": [1, 2, 3, 4]}, minutes=[0, 5, 50, 55], step="event", sensors={"lab": {"delay": "40min"}}
    )
    assert_array_equal(column(recording, "values", "lab"), [_, _, 2, 2])


def test_filled_gaps_are_inputs_but_never_scored():
    recording = recording_from({"a": [1, _, _, _, 2, _]}, run=[0, 0, 0, 0, 0, 1], sensors={"a": {"fill": 2}})
    assert_array_equal(column(recording, "values", "a"), [1, 1, 1, _, 2, _])
    assert_array_equal(column(recording, "measured", "a"), [1, _, _, _, 2, _])


@pytest.mark.parametrize(
    ("sensors", "reported"),
    [
        ({"lab": {"delay": "2min"}}, None),
        ({"lab": {"reported": "at"}}, {"lab": [2, 8, 8, 5, 8, 8, 8, 8]}),
    ],
)
def test_horizon_zero_scores_the_sample_that_has_not_arrived(sensors, reported):
    sensors = sensors | {"double": {"derived": {"sum": ["lab", "x"]}}}
    columns = {"lab": [1, _, _, 2, _, _, 3, _], "x": [10] * 8}
    recording = recording_from(columns, reported=reported, sensors=sensors, horizon=0, targets=["lab", "double"])
    origins = recording.scored_origins()
    assert_array_equal(origins, [3, 6])
    assert_array_equal(actuals(recording, origins)[:, 0], [[2, 12], [3, 13]])
    assert_array_equal(column(recording, "values", "double")[origins], [11, 12])
    assert_array_equal(column(recording, "wait", "double")[[0, 3, 6]], [2, 2, 2])
    assert_array_equal(recording.origins(), range(8))


@given(st.integers(0, 10**6), st.integers(0, 4), st.booleans(), st.sampled_from([None, 1, 3]))
def test_views_agree_with_a_plain_loop(seed, delay, held, fill):
    rng = np.random.default_rng(seed)
    read = np.where(rng.random(40) < 0.3, _, rng.integers(0, 3, 40))
    run = np.cumsum(rng.random(40) < 0.08)
    recording = recording_from(
        {"a": read}, run=run, sensors={"a": {"delay": f"{delay}min", "held": held, "fill": fill}}
    )
    reach = fill or (99 if held or delay else 0)
    samples, before = [], None
    for row, value in enumerate(read):
        fresh = not np.isnan(value) and (not held or before is None or value != read[before])
        if fresh or (not np.isnan(value) and run[before] != run[row]):
            samples.append(row)
        before = before if np.isnan(value) else row
        usable = [taken for taken in samples if run[taken] == run[row] and 0 <= row - taken - delay <= reach]
        assert_array_equal(recording.measured[row], value if fresh else _)
        assert_array_equal(recording.values[row], read[usable[-1]] if usable else _)
        assert not usable or recording.age[row, 0] == row - usable[-1]


@given(st.integers(0, 10**6), st.integers(20, 59))
def test_later_rows_change_no_input(seed, cut):
    rng = np.random.default_rng(seed)
    columns = {name: np.where(rng.random(60) < 0.1, _, rng.standard_t(1, 60).round()) for name in "abcd"}
    description = {
        "stopped": {"when": "d", "below": -5, "blank": "running", "restart": 1},
        "sensors": {
            "*": {"iqr": 1, "hampel": 2, "frozen": 2, "smooth": 3, "max_rate": 4},
            "a": {"delay": "2min", "held": True},
            "sum": {"derived": {"sum": ["a", "d"]}},
            "latest": {"derived": {"latest": ["b", "c"], "period": "4min"}},
        },
    }
    whole = recording_from(columns, **description)
    scaler = Scaler.fit(whole[:20])
    start = recording_from({name: values[:cut] for name, values in columns.items()}, **description)
    assert_array_equal(scaler.inputs(start), scaler.inputs(whole)[:cut])
    assert_array_equal(start.age, whole.age[:cut])
    assert_array_equal(start.stopped, whole.stopped[:cut])


def test_a_soft_sensor_estimates_the_assay_that_is_still_in_the_lab():
    history = tank_history(1500)
    sampled = history.index % 5 == 0
    history["level"] = history.level.where(sampled)
    history["reported"] = (history.time + pd.Timedelta("7min")).where(sampled)
    plant = tank(targets=["level"], sensors={"level": {"reported": "reported", "horizon": 0}})
    errors = {}
    for name in ("last", "ridge"):
        model = stgraph.train(plant, history[:1200], name)
        scored = model.backtest(history, since=history.time[1200]).dropna()
        assert scored.time.tolist() == history.time[1200::5].tolist()
        errors[name] = (scored.forecast - scored.actual).abs().mean()
    assert errors["last"] == pytest.approx(history.level.diff(10)[1200:].abs().mean())
    assert errors["ridge"] < errors["last"] / 5


@pytest.mark.parametrize("stopped", [[], {"when": "sum", "below": 0.5}])
def test_recording_in_place_gives_the_same_tables(stopped):
    columns = dict(zip("abc", np.random.default_rng(0).integers(0, 3, (3, 60)), strict=True))
    sensors = {"b": {"held": True, "delay": "2min"}, "sum": {"derived": {"sum": ["b", "c"]}}}
    aligned = aligned_from(columns, sensors=sensors, stopped=stopped)
    original = aligned.readings.copy()
    copied = record(aligned)
    assert_array_equal(aligned.readings, original)
    spent = record(aligned, in_place=True)
    assert_array_equal(spent.readings, original)
    for name in ("values", "age", "measured", "readings"):
        assert_array_equal(getattr(spent, name), getattr(copied, name))
