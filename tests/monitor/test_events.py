import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.cli import main
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.rows import rows_of
from tests.monitor.rigs import PIPE, from_row, pipe_history, pipe_model
from tests.monitor.test_limits import deadband
from tests.plants import plant_from


def notable(watched):
    """Without the brief, slight events that the chosen false-alarm rate allows."""
    events = watched.events
    return list(events[(events["priority"] != "low") | (events["kind"] != "process fault")].itertuples())


@pytest.mark.parametrize("second", ["ambient", "outlet", "wall3"])
def test_a_second_fault_opens_its_own_event_and_neither_is_absorbed(second):
    data = pipe_history(1500)
    data["wall2"] += from_row(200, 3, 1500)
    data[second] -= from_row(900, 9, 1500)
    watched = pipe_model().monitor(data)
    first, later = notable(watched)
    assert (first.suspects[0], first.directions[0], first.standing) == ("wall2", "high", 1)
    assert (later.suspects[0], later.directions[0], later.standing) == (second, "low", 1)
    assert later.sizes[0] == pytest.approx(-9, rel=0.15)
    assert first.sizes[0] == pytest.approx(3, rel=0.4 if second == "wall3" else 0.05)  # wall3 is its reference
    assert data["time"][200] <= first.start <= data["time"][204] < data["time"][900] <= later.start <= data["time"][908]
    assert watched.alarms["alarm"][210:].all()


def test_a_biased_gauge_is_a_bad_instrument_and_a_real_shift_is_a_process_fault():
    data = pipe_history(inlet_shift=from_row(350, 6))
    data["wall2"] += from_row(100, 3) - from_row(200, 3)
    gauge, upset = notable(pipe_model().monitor(data))
    assert (gauge.kind, gauge.suspects[0], gauge.standing) == ("bad instrument", "wall2", 0)
    assert (upset.kind, upset.suspects[0], upset.priority) == ("process fault", "inlet", "high")
    assert upset.sizes[0] == pytest.approx(6, abs=1.5)


@pytest.mark.parametrize(
    ("reading", "description"),
    [(51.0, "wall2 frozen"), (0.0, "as if it had failed"), (None, "as if in another unit")],
)
def test_a_failed_gauge_is_one_event(reading, description):
    data = pipe_history()
    data.loc[200:, "wall2"] = 1000 * data["wall2"] if reading is None else reading
    (event,) = notable(pipe_model().monitor(data))
    assert (event.kind, event.suspects[0], event.standing) == ("bad instrument", "wall2", 1)
    assert description in event.description or "related sensors contradict" in event.description


def test_a_runaway_is_not_taken_for_a_change_of_unit():
    data = pipe_history(260)
    data.loc[200:, "outlet"] += np.arange(60) ** 2
    (event,) = notable(pipe_model().monitor(data))
    assert "unit" not in event.description
    assert (event.suspects[0], event.directions[0]) == ("outlet", "high")


def test_a_noisy_sensor_is_erratic():
    data = pipe_history()
    data["outlet"] += from_row(200, 1) * np.random.default_rng(0).normal(0, 0.25, 500)
    (event,) = notable(pipe_model().monitor(data))
    assert (event.suspects[0], event.directions[0]) == ("outlet", "erratic")
    assert event.sizes[0] == pytest.approx(0.25, rel=0.4)


def test_lost_signals_and_readings_out_of_range_are_events_that_do_not_chatter():
    data = pipe_history(900)
    data.loc[100:499, ["wall1", "heater"]] = np.nan
    data.loc[600:860:13, "wall3"] = 120
    watched = pipe_model("sensors: {wall3: {valid: [0, 100], unit: K}}").monitor(data)
    lost, *outside = notable(watched)
    assert (lost.kind, sorted(lost.suspects), lost.alarms) == ("lost signal", ["heater", "wall1"], 400)
    assert (lost.start, lost.end) == (data["time"][100], data["time"][499])
    assert {(each.kind, each.description) for each in outside} == {("out of range", "wall3 high by 20 K")}
    assert len(outside) <= 2
    assert watched.alarms["alarm"].mean() < 0.03


def test_new_operation_is_told_once_and_can_be_accepted_with_nothing_lost(tmp_path):
    def hotter(seed, rows=700):
        return pipe_history(rows, seed, heater_shift=from_row(200, 6, rows))

    watched = pipe_model().monitor(hotter(1))
    (event,) = notable(watched)
    assert (event.kind, event.priority, event.suspects, event.directions) == (
        "new operation",
        "low",
        ["heater"],
        ["high"],
    )
    assert event.sizes[0] == pytest.approx(6, abs=1)
    assert watched.drifted
    assert watched.alarms["alarm"].mean() < 0.03

    pipe_model().save(model := tmp_path / "model")
    hotter(1).to_csv(tmp_path / "new.csv", index=False)
    arguments = ["--data", tmp_path / "new.csv", "--since", event.start.isoformat(), "--out", model, "--overwrite"]
    with pytest.raises(SystemExit, match="0"):
        main(["accept", *map(str, [model, *arguments])])
    accepted, later = stgraph.load(model), hotter(2)
    assert not notable(accepted.monitor(later))
    later["outlet"] += from_row(500, 2, 700)
    for each in (pipe_model(), accepted):
        assert notable(each.monitor(later))[-1].suspects[0] == "outlet"
    before, after = (each.monitor(pipe_history(inlet_shift=from_row(300, 6))) for each in (pipe_model(), accepted))
    assert after.alarms["alarm"][310:].mean() == before.alarms["alarm"][310:].mean() == 1
    pd.testing.assert_frame_equal(accepted.forecast(pipe_history()), pipe_model().forecast(pipe_history()))


def test_a_recalibrated_gauge_can_be_accepted():
    first, later = (pipe_history(seed=seed).eval("wall2 = wall2 + 0.5") for seed in (1, 2))
    assert pipe_model().monitor(later).alarms["alarm"].mean() > 0.9
    assert pipe_model().accept(first).monitor(later).alarms["alarm"].mean() < 0.03
    with pytest.raises(stgraph.StgraphError, match="at least 30 rows"):
        pipe_model().accept(first, until=first["time"][20])


def with_stop(seed, fault_from=None):
    """The heater is run down from row 300, which upsets the outlet, and is off from row 306 to 349."""
    data = pipe_history(seed=seed)
    data.loc[300:349, "heater"] = np.linspace(3.5, -20, 50).clip(0)
    data.loc[299:349, "outlet"] -= 5
    data["wall2"] += from_row(fault_from or 500, 3)
    return data


@pytest.mark.parametrize("tag", ["heater", "inlet"])
def test_the_run_down_to_a_stop_is_no_event_but_an_earlier_fault_outlasts_it(tag):
    level = {"heater": 1, "inlet": 4}[tag]
    model, data = pipe_model(f"stopped: {{when: {tag}, below: {level}, restart: 10}}"), with_stop(1, 100)
    data.loc[300:349, "inlet"] = 4 * data["heater"]
    (event,) = notable(model.monitor(data))
    assert (event.suspects[0], event.standing) == ("wall2", 1)
    assert event.start < data["time"][105]
    monitor, data = Monitor(model.forecaster), data.assign(wall2=with_stop(1)["wall2"])
    assert not notable(model.monitor(data))
    live = {event.key: event.kind for row in rows_of(model.read(data[280:320])) for event in monitor.step(row).events}
    assert set(live.values()) <= {"run-down"}
    assert live or tag == "heater"


@pytest.mark.parametrize(("heater_first", "events"), [(False, 1), (True, 0)])
def test_a_fault_just_before_a_stop_stays_unless_an_operator_had_begun_to_stop(heater_first, events):
    data = pipe_history(330)
    data.loc[297:, ["wall1", "wall2", "wall3"]] += 8
    data.loc[297:, "heater"] = data["heater"][296] - 0.7 * heater_first
    data.loc[300:, "heater"] = np.linspace(3, -12, 30).clip(0)
    watched = pipe_model("stopped: {when: heater, below: 1, restart: 10}").monitor(data)
    assert (watched.events["start"] >= data["time"][290]).sum() == events


def test_a_fault_does_not_clear_while_a_run_down_holds_its_alarms_back():
    data = pipe_history(400)
    data["outlet"] += from_row(280, 0.4, 400)
    data.loc[300:, "heater"] = np.interp(range(100), [0, 60], [3, 0])
    events = pipe_model("stopped: {when: heater, below: 1, restart: 10}").monitor(data).events
    assert (events["suspects"].iloc[-1][0], events["standing"].iloc[-1]) == ("outlet", 1)


def test_a_corrected_offset_that_raises_no_alarm_is_sized_by_its_correction():
    data = pipe_history()
    data["wall2"] -= from_row(200, 3)
    model = pipe_model()
    monitor = Monitor(model.forecaster)
    monitor.log.limit = np.inf  # as on a plant whose brief upsets have raised it
    *_, last = map(monitor.step, rows_of(model.read(data[100:260])))
    (event,) = last.events
    assert (event.kind, event.suspects[0].sensor) == ("bad instrument", "wall2")
    assert event.suspects[0].size == pytest.approx(-3, rel=0.1)


def graded(rows, seed, order):
    """The grades lie so far apart that a fault of 6 is well inside the range of all rows."""
    data, grades = pipe_history(rows, seed), np.resize(np.repeat(order, 150), rows)
    target = pd.Series(grades).map({1: 0.0, 2: 30, 3: 12, 4: -20}).ewm(alpha=0.3).mean()
    return data.assign(
        grade=grades, ambient=data["ambient"] + target, dryness=data["inlet"].to_numpy()[::-1] - target / 2
    )


@pytest.mark.parametrize("declared", [True, False])
def test_each_mode_has_its_own_limits(declared):
    text = PIPE.replace("[ambient]", "[ambient, dryness, grade]" if declared else "[ambient, dryness]")
    model = stgraph.train(
        plant_from(text + "sensors: {grade: {category: true}}" * declared), graded(1800, 0, [1, 2, 3]), "last"
    )
    assert len(model.normal_operation.modes) == 1 + 3
    data = graded(900, 1, [2, 1, 3])
    assert model.monitor(data).alarms["alarm"].mean() < 0.03
    data.loc[500:590, ["ambient", "dryness"]] += [-6, 3]
    assert model.monitor(data).alarms["alarm"][510:590].mean() > 0.9
    if declared:
        watched = model.monitor(new := graded(600, 2, [1, 4, 4, 2]))
        assert [(each.kind, each.description) for each in notable(watched)] == [("new operation", "grade new")]
        assert watched.alarms["alarm"].mean() < 0.03
        assert not notable(model.accept(new[150:450]).monitor(graded(600, 3, [3, 4, 4, 1])))


@pytest.mark.parametrize("seed", range(3))
def test_whatever_goes_wrong_each_alarm_lies_in_an_event_however_the_rows_are_cut(seed, monkeypatch):
    rng, data = np.random.default_rng(seed), pipe_history(600, seed + 1)
    for name in rng.choice(data.columns[1:], 9):
        rows = slice(start := int(rng.integers(550)), start + int(rng.integers(3, 200)))
        own = data.loc[rows, name]
        faults = own + rng.normal(0, 5), own * np.nan, own.iloc[0], own + rng.normal(0, 2, len(own)), 0 * own, own * 9
        data.loc[rows, name] = faults[rng.integers(len(faults))]
    model = pipe_model("stopped: {when: heater, below: 1, restart: 10}")
    watched = model.monitor(data)
    monkeypatch.setattr("stgraph.monitor.rows.BLOCK_ROWS", 37)
    cut, events = model.monitor(data), watched.events
    pd.testing.assert_frame_equal(cut.events.drop(columns="sizes"), events.drop(columns="sizes"), rtol=1e-3)
    assert watched.alarms["suspect"].notna().equals(watched.alarms["alarm"] == 1)
    assert (events["start"] <= events["end"]).all()
    assert 0 < len(events) < 30


@pytest.mark.parametrize(("factor", "reason"), [(1000, "another unit"), (0, "has not followed"), (2.5, "not followed")])
def test_a_misread_control_is_a_bad_instrument_and_not_new_operation(factor, reason):
    data = pipe_history(260)
    data.loc[200:, "heater"] *= factor
    (event,) = pipe_model().monitor(data).events.set_index("start").loc[[data["time"][200]]].itertuples()
    assert (event.kind, event.priority, event.suspects[0]) == ("bad instrument", "medium", "heater")
    assert reason in event.description


@pytest.mark.parametrize("start", [203, 400])
def test_a_fault_in_new_operation_is_named_with_its_own_size(start):
    data = pipe_history(heater_shift=from_row(200, 6))
    data["wall1"] += from_row(start, 2)
    event = notable(pipe_model().monitor(data))[-1]
    assert event.sizes[event.suspects.index("wall1")] == pytest.approx(2, abs=0.5)
    assert ("heater" in event.suspects) == (start == 203)


def test_a_tag_that_never_moved_is_reported_each_time_that_it_does():
    plant = plant_from(PIPE.replace("[ambient]", "[ambient, relief]"))
    model = stgraph.train(plant, pipe_history(300, seed=0).assign(relief=0.0), "last")
    events = notable(model.monitor(pipe_history().assign(relief=from_row(50, 5) - from_row(70, 5) + from_row(300, 50))))
    assert [each.description for each in events] == ["relief high by 5", "relief high by 50"]


def test_a_freeze_outlasts_a_gap_and_is_found_though_it_began_before_the_first_row():
    data = pipe_history().assign(ambient=10.3)
    data.loc[60:, "wall1"] = data["wall1"][60]
    watched = pipe_model().monitor(data.drop(range(100, 150)))
    assert [(each.description, each.standing) for each in notable(watched)] == [
        ("wall1 frozen", 1),
        ("outlet lost (so is every other tag)", 0),
        ("ambient frozen", 1),
    ]
    assert watched.sensors.set_index("sensor")["corrected"]["ambient"] == 0


def test_the_page_blames_no_one_tag_for_a_gap_in_all(tmp_path):
    pipe_model().monitor(pipe_history().drop(range(100, 150))).report(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    assert "Find out why the signal was lost: every tag." in text
    assert "outlet is the first suspect" not in text


def test_an_export_of_changes_alone_has_no_lost_signals_until_one_is():
    data = pipe_history(700)
    for name in ("inlet", "ambient"):
        data[name] = pd.Series(deadband(data[name].to_numpy(), 0.8)).where(lambda kept: kept.diff() != 0)
    data.loc[500:, "ambient"] = np.nan
    lost = pipe_model().monitor(data, since=data["time"][100]).events.query("kind == 'lost signal'")
    assert list(zip(lost["description"], lost["standing"], strict=True)) == [("ambient lost", 1)]


def test_a_routine_fall_of_the_control_that_marks_stops_holds_no_alarm_back():
    data = pipe_history(200).assign(heater=5.7 - from_row(100, 1.4, 200))
    data.loc[102:109, "ambient"] += 8
    watched = pipe_model("stopped: {when: heater, below: 1, restart: 10}").monitor(data)
    assert "ambient" in set(watched.alarms["suspect"][102:112]) | set(watched.events["suspects"].sum())


@pytest.mark.parametrize("change", ["wall2 = wall2 + 0.5", "ambient = ambient + 4", "outlet = outlet + @noise"])
def test_a_small_change_can_be_accepted_after_a_large_one(change):
    noise = np.random.default_rng(0).normal(0, 0.3, 500)
    first, later = (pipe_history(seed=seed).eval(change, local_dict={"noise": noise}) for seed in (2, 3))
    model = pipe_model().accept(pipe_history(heater_shift=20))
    assert model.monitor(later).alarms["alarm"].mean() > 0.8
    assert model.accept(first).monitor(later).alarms["alarm"].mean() < 0.03


def test_accepting_rows_at_two_levels_excuses_nothing_between_them():
    model = pipe_model().accept(pipe_history(heater_shift=from_row(250, 20)))
    assert len(model.normal_operation.modes) == 2
    watched = model.monitor(pipe_history(seed=3, inlet_shift=from_row(200, 6)))
    assert notable(watched)[0].priority == "high"
    assert not notable(model.monitor(pipe_history(seed=3, heater_shift=from_row(100, 20))))


def test_what_is_accepted_for_one_machine_is_still_a_fault_of_another(tmp_path):
    def fleet(seed, offset=0.0):
        rows = pd.concat(pipe_history(400, seed + n).assign(machine=name) for n, name in enumerate("AB"))
        return rows.assign(wall2=rows["wall2"] + offset)

    model = stgraph.train(plant_from(PIPE + "data: {fleet: machine}"), fleet(0), "last")
    model.accept(fleet(2, 0.8), machine="A").save(tmp_path / "m")
    alarms = stgraph.load(tmp_path / "m").monitor(fleet(4, 0.8)).alarms.groupby("machine")["alarm"].mean()
    assert alarms["A"] < 0.03
    assert alarms["B"] > 0.9


def test_a_jump_of_a_wandering_sensor_out_of_its_range_stands_until_it_is_back():
    data = pipe_history(1000).assign(
        ambient=np.sin(np.arange(1000) / 80) + np.random.default_rng(0).normal(0, 0.02, 1000)
    )
    model = stgraph.train(plant_from(PIPE), data[:500], "last")
    data["ambient"] += from_row(600, 4, 1000) - from_row(900, 4, 1000)
    alarms = model.monitor(data[500:]).alarms["alarm"]
    assert alarms[110:400].all()
    assert alarms[450:].mean() < 0.2


def test_of_a_recurring_fault_only_the_latest_event_stands():
    data = pipe_history(800)
    data["outlet"] += 15 * (np.arange(800) % 90 >= 82)
    events = pipe_model().monitor(data).events
    assert events["standing"].sum() == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_fault_that_has_spread_has_its_whole_size_in_each_sensor(seed):
    def history(rows, seed, shift=0):
        """The heater moves every level too, so no level shows the size."""
        data, rng = pipe_history(rows, seed), np.random.default_rng(seed)
        data["inlet"] = 20 + data["heater"] + shift + rng.normal(0, 0.15, rows)
        for name in ("wall1", "wall2", "wall3"):
            data[name] = 30 + data["inlet"].shift(1).bfill() + rng.normal(0, 0.02, rows)
        return data.assign(outlet=data["wall1"].shift(3).bfill() + rng.normal(0, 0.05, rows))

    plant = plant_from(PIPE + "  - {from: heater, to: inlet, lag: 0min}\n")
    model = stgraph.train(plant, history(1500, 0), "last")
    event = notable(model.monitor(history(900, seed + 1, from_row(200, -2, 900))))[0]
    assert (event.suspects[0], event.sizes) == ("inlet", pytest.approx([-2] * 5, rel=0.1))


def test_a_long_event_is_named_after_what_keeps_it_standing():
    data = pipe_history(1200)
    data["outlet"] += from_row(200, 9, 1200) - from_row(260, 9, 1200)
    data["ambient"] += from_row(202, 7, 1200)
    assert notable(pipe_model().monitor(data[:250]))[0].suspects[0] == "outlet"
    assert notable(pipe_model().monitor(data))[0].suspects[0] == "ambient"


def test_an_offset_that_is_no_longer_corrected_blames_no_other_gauge():
    data = pipe_history(1500)
    data["wall2"] += from_row(200, 1.5, 1500)
    watched = pipe_model().monitor(data)
    assert watched.readings.query("sensor == 'wall2'")["status"].iloc[-300:].ne("corrected").all()
    assert [(each.suspects[0], each.standing) for each in notable(watched)] == [("wall2", 1)]


def test_a_stream_of_rows_keeps_what_is_out_of_range():
    data, model = pipe_history(60), pipe_model("sensors: {wall3: {valid: [0, 100], unit: K}}")
    data.loc[50:, "wall3"] = 120
    *_, last = map(Monitor(model.forecaster).step, model.rows(data))
    assert last.failure
    assert "wall3 high by 20 K" in [each.description for each in last.events]


def test_a_run_down_in_stages_is_no_event():
    data = pipe_history(500, heater_shift=from_row(200, -2.9))
    data.loc[300:399, "heater"] = np.linspace(1.5, -20, 100).clip(0)
    model = pipe_model("stopped: {when: heater, below: 1, restart: 10}")
    assert "new operation" in set(model.monitor(data[:290]).events["kind"])
    assert "new operation" not in set(model.monitor(data[:400]).events["kind"])
