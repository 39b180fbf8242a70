import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.errors import StgraphError
from stgraph.io.reading import align
from tests.exports import masked, minutes, plant_of, table_of

TAGS = ["a", "b"]


def history(seed=0, count=200, level=0, **clock):
    values = np.random.default_rng(seed).normal(size=(count, 2)).cumsum(axis=0).round(3) + level
    return pd.DataFrame(values, minutes(count, **clock), TAGS).reset_index()


def fleet(heading, names, lag, order, shape):
    machines = [history(n, level=50 * n).assign(**{heading: name}) for n, name in enumerate(names)]
    frame = pd.concat([each.assign(time=each.time + pd.Timedelta(seconds=n * lag)) for n, each in enumerate(machines)])
    frame = frame.melt(["time", heading], var_name="tag") if shape == "long" else frame
    return machines, frame.sort_values("time", kind="stable") if order == "by time" else frame


@pytest.mark.parametrize(("heading", "names"), [("machine", "ABC"), ("Presse", "ABC"), ("Line No", [1, 2, 3])])
@pytest.mark.parametrize("lag", [0, 10])
@pytest.mark.parametrize("order", ["by time", "by machine"])
@pytest.mark.parametrize("shape", ["wide", "long"])
def test_machines_in_one_table_are_refused_or_become_runs(tmp_path, heading, names, lag, order, shape):
    machines, frame = fleet(heading, names, lag, order, shape)
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(StgraphError, match=f"runs: {heading}"):
        align(plant_of(TAGS), tmp_path / "a.csv")
    aligned = align(plant_of(TAGS, runs=heading), tmp_path / "a.csv")
    assert aligned.run_names == list(map(str, names))
    assert np.bincount(aligned.run).tolist() == [200] * 3
    np.testing.assert_allclose(aligned.readings, pd.concat(machines)[TAGS])


@pytest.mark.parametrize(("step", "every"), [("8h", "8h"), ("1mo", "MS")])
def test_machines_that_are_moved_stay_on_the_calendar(step, every):
    machines = [history(n, 300, start="2001-09-01 06:00", step=every).assign(line=name) for n, name in enumerate("AB")]
    aligned = align(plant_of(TAGS, step, runs="line", zone="Europe/Berlin"), pd.concat(machines))
    np.testing.assert_allclose(aligned.readings, pd.concat(machines)[TAGS])
    assert set(aligned.times.hour) <= {6, 14, 22}


def test_a_file_for_each_machine_and_month():
    machines, _ = fleet("machine", "AB", 0, "by machine", "wide")
    files = [each[rows] for rows in (slice(100), slice(100, None)) for each in machines]
    np.testing.assert_allclose(align(plant_of(TAGS, runs="machine"), files).readings, pd.concat(machines)[TAGS])


@pytest.mark.parametrize("order", ["by time", "by machine"])
def test_machines_that_no_column_names_are_refused(order):
    frame = fleet("machine", "AB", 0, order, "wide")[1].drop(columns="machine")
    with pytest.raises(StgraphError, match="different readings at 200 of its 200 times"):
        align(plant_of(TAGS), frame)
    assert table_of(frame, TAGS, runs="gaps")["a"].tolist() == history(1, level=50)["a"].tolist()


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_batches_that_come_back_are_runs_where_they_stand(shape):
    frame = history().assign(drum=np.repeat(list("XYXYXYXYXY"), 20))
    aligned = align(
        plant_of(TAGS, runs="drum"), frame.melt(["time", "drum"], var_name="tag") if shape == "long" else frame
    )
    assert list(aligned.times) == list(frame.time)
    assert aligned.run_names == list("XYXYXYXYXY")


def test_crews_weekdays_and_states_that_take_turns_are_no_machines(caplog):
    frame = history(step="8h")
    frame = frame.assign(crew=np.resize(list("ABC"), 200), a=frame.a + np.resize([0, 30, 60], 200))
    assert len(table_of(frame, TAGS, "8h")) == 200
    loaded = np.random.default_rng(0).random(200) < 0.5
    frame = history().assign(state=np.where(loaded, "loaded", "idle"), a=100.0 * loaded)
    assert len(table_of(frame, TAGS)) == 200
    assert not caplog.text


@pytest.mark.parametrize("count", [60, 1000])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "long", "time of day"])
def test_a_twelve_hour_clock_without_am_and_pm_is_refused(order, count):
    frame = history(count=count, step="5min")
    frame["time"] = frame.time.dt.strftime("%I:%M" if order == "time of day" else "%Y-%m-%d %I:%M")
    frame = {"newest first": frame[::-1], "long": frame.melt("time", var_name="tag")}.get(order, frame)
    with pytest.raises(StgraphError, match="12-hour clock"):
        align(plant_of(TAGS, "5min"), frame)


def test_a_twelve_hour_clock_is_named_after_sorting_too():
    frame = history(count=1000, step="5min")
    frame["time"] = frame.time.dt.strftime("%Y-%m-%d %I:%M")
    with pytest.raises(StgraphError, match="12-hour clock"):
        align(plant_of(TAGS, "5min"), frame.sort_values("time"))


def test_mornings_alone_are_no_twelve_hour_clock():
    frame = history(count=2000, step="5min")
    frame = frame[frame.time.dt.hour.between(6, 12)]
    assert table_of(frame, TAGS, "5min")["a"].tolist() == frame.a.tolist()


def test_nor_is_one_morning_in_any_order():
    frame = history(count=140, step="5min")
    frame["time"] -= frame.time[0] - frame.time[0].normalize()
    assert table_of(frame.sample(frac=1, random_state=0), TAGS, "5min")["a"].tolist() == frame.a.tolist()


def test_repeats_and_overlapping_exports_in_one_file_are_harmless(caplog):
    frame = history()
    for repeated in (pd.concat([frame[:150], frame[50:]]), frame.loc[frame.index.repeat(2)]):
        assert table_of(repeated, TAGS)["a"].tolist() == frame.a.tolist()
    assert not caplog.text
    rounded = frame.round({"a": 1, "b": 1})
    assert table_of(pd.concat([rounded, frame]), TAGS)["a"].tolist() == frame.a.tolist()


def test_a_few_corrections_stand_and_are_named(caplog):
    frame = history().assign(entry="logged")
    aligned = align(plant_of(TAGS), pd.concat([frame, frame[20:200:30].assign(a=99.0, entry="corrected")]))
    assert np.flatnonzero(aligned.readings[:, 0] == 99).tolist() == list(range(20, 200, 30))
    assert masked(aligned)["a", "repeated time"] == 6
    assert "a: different readings at one time (6 such as 2024-03-13 10:20:00)" in caplog.text


@pytest.mark.parametrize("shape", ["wide", "long", "two exports"])
def test_all_samples_count_where_stamps_are_coarse(shape, caplog):
    frame = history(count=600, step="10s")
    frame["time"] = frame.time.dt.floor("1min")
    data = {
        "wide": frame.assign(key=[f"r{row}" for row in frame.index]),
        "long": frame.melt("time", var_name="tag"),
        "two exports": [frame[:420], frame[300:]],
    }[shape]
    table = table_of(data, TAGS, sensors={"b": {"aggregate": "sum"}})
    np.testing.assert_allclose(table, frame.groupby("time").agg({"a": "mean", "b": "sum"}))
    assert "several samples to a time stamp" in caplog.text


@pytest.mark.parametrize("heading", ["time_idx", "t", "Sample No"])
def test_a_jump_in_a_count_of_steps_ends_the_run(heading):
    frame = history().drop(columns="time").assign(**{heading: 5 * np.r_[0:50, 52:120, 220:302]})
    plant = stgraph.init(frame)
    aligned = align(plant, frame)
    assert np.bincount(aligned.run).tolist() == [120, 82]
    assert np.isnan(aligned.readings[50:52]).all()
    assert aligned.plant.sensors == TAGS


def test_a_count_that_starts_again_starts_a_run():
    frame = history().assign(time=np.r_[0:120, 0:80])
    assert np.bincount(align(plant_of(TAGS), frame).run).tolist() == [120, 80]


def test_machines_that_share_a_count_of_steps():
    frame = fleet("machine", "AB", 0, "by time", "wide")[1].assign(time=np.arange(400) // 2)
    with pytest.raises(StgraphError, match="runs: machine"):
        align(plant_of(TAGS), frame)
    assert np.bincount(align(plant_of(TAGS, runs="machine"), frame).run).tolist() == [200, 200]


def test_machines_that_take_turns_across_files_or_without_a_column_are_refused():
    frame = fleet("machine", "AB", 10, "by machine", "wide")[1]
    with pytest.raises(StgraphError, match="runs: machine"):
        align(plant_of(TAGS), [frame[:200], frame[200:]])
    with pytest.raises(StgraphError, match="the same period again"):
        align(plant_of(TAGS), frame.drop(columns="machine"))
    one = history()
    for unsorted in (pd.concat([one[::2], one[1::2]]), one.sample(frac=1, random_state=0)):
        assert table_of(unsorted, TAGS)["a"].tolist() == one.a.tolist()


@pytest.mark.parametrize("names", ["AB", [1, 2]])
@pytest.mark.parametrize("timing", ["uneven", "one is slow", "partly"])
def test_machines_with_clocks_of_their_own_are_refused(names, timing):
    (one, other), _ = fleet("id", names, 0, "by machine", "wide")
    late = {"uneven": np.random.default_rng(0).integers(1, 150, 200), "one is slow": 30, "partly": 175 * 60}[timing]
    other = other.assign(time=other.time + pd.to_timedelta(late, "s"))[:: 10 if timing == "one is slow" else 1]
    frame = pd.concat([one, other])
    with pytest.raises(StgraphError, match="runs: id"):
        align(plant_of(TAGS), frame if timing == "partly" else frame.sort_values("time"))


def test_machines_that_read_alike_are_not_averaged():
    frame = pd.concat([history().assign(Presse="A"), history(level=0.1).assign(Presse="B")])
    with pytest.raises(StgraphError, match="runs: Presse"):
        align(plant_of(TAGS), frame.sort_values("time", kind="stable"))


@pytest.mark.parametrize(("overlap", "runs"), [(0, None), (2, "machine")])
@pytest.mark.parametrize("shape", ["wide", "long"])
def test_machines_that_follow_one_another_are_runs(overlap, runs, shape, caplog):
    (one, other), _ = fleet("machine", "AB", 0, "by machine", "wide")
    frame = pd.concat([one, other.assign(time=other.time + pd.Timedelta(minutes=200 - overlap))])
    frame = frame.melt(["time", "machine"], var_name="tag") if shape == "long" else frame
    aligned = align(plant_of(TAGS, runs=runs), frame)
    assert (aligned.run_names, np.bincount(aligned.run).tolist()) == (["A", "B"], [200, 200])
    assert caplog.text


def test_a_sensor_may_be_headed_like_a_machine(caplog):
    rng = np.random.default_rng(0)
    frame = history().assign(Furnace=rng.integers(845, 855, 200), Extruder=rng.choice(["on", "off"], 200))
    assert len(table_of(frame)) == 200
    assert not caplog.text
