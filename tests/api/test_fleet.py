"""One model of several tanks, whose levels lie many deviations apart."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.cli import main
from stgraph.errors import StgraphError
from stgraph.io.sources.machines import MachineNames
from tests.fleets import interleaved, one_tank, tanks
from tests.plants import LEVEL_GAIN
from tests.services import query, tank_model

HISTORY = {
    "007": one_tank("007", 520, seed=1),
    "B": one_tank("B", 520, seed=2, higher=150),
    "young": one_tank("young", 180, seed=3, start=340, higher=-40),
}
ALL, NEW = interleaved(*HISTORY.values()), one_tank("new", 100, seed=4, start=420, higher=260)
UNSEEN = pd.Timestamp("2024-03-01 06:40")  # the young tank has run for an hour by then


@cache
def fleet_model():
    return stgraph.train(tanks(), ALL[ALL["time"] < UNSEEN], "ridge")


def rows_of(table, machine):
    return table[table["machine"] == machine].drop(columns="machine").reset_index(drop=True)


def relative_mae(table, history):
    table = table[table["sensor"] == "level"]
    last = history.set_index("time")["level"][table["origin"]].to_numpy()
    return (table["forecast"] - table["actual"]).abs().mean() / (last - table["actual"]).abs().mean()


def test_each_machine_gets_what_it_would_get_alone_and_after_saving(tmp_path):
    model = fleet_model()
    model.save(tmp_path / "model")
    loaded, data = stgraph.load(tmp_path / "model"), ALL[ALL["time"] > "2024-03-01 06:00"].copy()
    data.loc[data.index[data["machine"] == "007"][-30:], "inlet_temp"] *= 1000  # a fault that lasts to its end
    calls = (lambda m, d: m.forecast(d), lambda m, d: m.backtest(d, UNSEEN), lambda m, d: m.monitor(d).readings)
    for call in (*calls, lambda m, d: m.regimes(d)):
        together = call(model, data)
        assert together["machine"].unique().tolist() == list(HISTORY) == loaded.machines
        pd.testing.assert_frame_equal(rows_of(together, "B"), rows_of(call(loaded, data[data["machine"] == "B"]), "B"))


def test_learned_rows_are_each_machines_own():
    early = one_tank("young", 100, seed=5, higher=-40)  # while the others were being learned from
    table = fleet_model().backtest(pd.concat([ALL, early]), until="2024-03-01 07:00")
    expected = (table["time"] < UNSEEN) & ((table["machine"] != "young") | (table["time"] >= "2024-03-01 05:40"))
    assert (table["learned"] == expected).all()
    assert table["origin"].max() == pd.Timestamp("2024-03-01 07:00")


def test_a_young_machine_is_forecast_and_watched_as_well_as_an_old_one():
    table, watched = fleet_model().backtest(ALL, UNSEEN), fleet_model().monitor(ALL, UNSEEN)
    for name, history in HISTORY.items():
        assert relative_mae(rows_of(table, name), history) < 0.25
    assert table["actual"].between(table["lower"], table["upper"]).mean() > 0.8
    assert watched.alarms["alarm"].mean() < 0.05
    assert not watched.drifted
    assert fleet_model().gains().set_index("target")["gain"]["level"] == pytest.approx(LEVEL_GAIN, rel=0.05)


def test_a_new_machine_finds_its_level_without_looking_ahead(caplog):
    model = fleet_model()
    table = model.backtest(NEW)
    assert "machine new is new to the model" in caplog.text
    assert not table["learned"].any()
    for rows in (1, 15, 50):  # the targets' future is spoiled, and the valve's is given
        spoiled = NEW.assign(level=NEW["level"].where(NEW.index < rows, 300), outlet_temp=NEW["outlet_temp"][:rows])
        known = model.backtest(spoiled, until=NEW["time"][rows - 1], since=NEW["time"][rows - 1])
        np.testing.assert_allclose(known["forecast"], table["forecast"][12 * (rows - 1) : 12 * rows], atol=1e-3)
    assert relative_mae(table[table["origin"] >= NEW["time"][16]], NEW) < 0.3
    assert model.monitor(NEW).alarms["alarm"].mean() < 0.1


def test_one_row_in_training_does_not_fix_a_machines_level_for_good():
    model = stgraph.train(tanks(), interleaved(HISTORY["007"], NEW[:1]), "ridge")
    faulty = NEW.assign(outlet_temp=NEW["outlet_temp"] + 3 * (NEW.index >= 80))
    assert model.monitor(faulty).alarms["alarm"][80:].mean() > 0.5
    assert relative_mae(model.backtest(NEW, since=NEW["time"][32]), NEW) < 0.3


def test_on_a_machine_that_is_not_alike_the_forecasts_fall_back_towards_the_last_value():
    unlike = one_tank("odd", 200, seed=6).assign(level=100 + np.random.default_rng(0).normal(0, 0.2, 200).cumsum())
    assert relative_mae(fleet_model().backtest(unlike, since=unlike["time"][127]), unlike) < 1.1


def test_a_service_follows_one_machine_as_a_file_would(tmp_path):
    model, data = fleet_model(), interleaved(ALL.tail(30), NEW[:20])
    options = {"data": data, "record": tmp_path / "live.sqlite", "pace": "0s", "port": 0, "opcua_port": None}
    with pytest.raises(StgraphError, match="name it with --machine: 007, B, new, young"):
        stgraph.serve(model, **options)
    assert stgraph.serve(model, machine="new", **options) == 20
    served = query(tmp_path / "live.sqlite", "SELECT * FROM outlooks").groupby("at")["forecast"].mean().to_numpy()
    for rows in (1, 4, 11, 20):
        assert served[rows - 1] == pytest.approx(model.forecast(NEW[:rows])["forecast"].mean(), abs=1e-3)
    with pytest.raises(StgraphError, match="has the plant 'tank, machine new'"):
        stgraph.serve(model, machine="B", **options)


def test_a_plan_moves_the_machines_that_it_names():
    model, present = fleet_model(), HISTORY["B"]["valve"].iloc[-1]
    plan = pd.DataFrame({"machine": ["b"], "valve": [present + 3]})
    table = model.forecast(ALL, {"up": plan}).query("sensor == 'level' and step == 6").set_index("machine")
    held = model.forecast(ALL).query("sensor == 'level' and step == 6").set_index("machine")
    assert (table["forecast"] - held["forecast"]).tolist() == pytest.approx([0, 3 * LEVEL_GAIN, 0], abs=0.6)
    with pytest.raises(StgraphError, match="is for the machine 'C', which the data does not have"):
        model.forecast(ALL, plan.assign(machine="C"))


def test_advice_is_for_one_machine_at_its_own_level():
    with pytest.raises(StgraphError, match="advice is for one machine"):
        fleet_model().advise(ALL, "level=249..251")
    advice = fleet_model().advise(ALL, "level=249..251", machine="B")
    assert advice.plan["valve"].iloc[-1] == pytest.approx(80, abs=1.5)
    assert set(advice.plan["machine"]) == {"B"}


def test_data_that_names_no_machine_or_spells_it_otherwise(caplog):
    model, own = fleet_model(), HISTORY["007"].tail(50)
    expected = model.forecast(own)
    pd.testing.assert_frame_equal(model.forecast(own.assign(machine=7)), expected)
    pd.testing.assert_frame_equal(model.forecast(own.drop(columns="machine"), machine="007"), expected)
    assert "is new" not in caplog.text
    assert set(model.forecast(own.drop(columns="machine"))["machine"]) == {"unnamed"}
    assert model.backtest(HISTORY["B"].drop(columns="machine"))["learned"].any()
    with pytest.raises(StgraphError, match="no machine 'yuong'; did you mean 'young'"):
        model.forecast(ALL, machine="yuong")
    for data in (ALL, model.read(ALL)):
        with pytest.raises(StgraphError, match="fleet"):
            tank_model().forecast(data)


@pytest.mark.parametrize(("known", "written"), [("007", "7"), ("7", "007"), ("000", "0"), ("0", "00")])
def test_a_number_names_a_known_machine_with_or_without_its_zeros(known, written):
    assert MachineNames([known, "70"])(written) == known
    assert MachineNames([known, written])(written) == written


def test_a_silent_machine_does_not_stop_the_forecasts_of_the_others(caplog):
    silent = NEW.assign(level=np.nan, outlet_temp=np.nan)
    assert set(fleet_model().forecast(pd.concat([ALL, silent]))["machine"]) == set(HISTORY)
    assert "machine new: no forecast: no target has a reading" in caplog.text


def test_a_benchmark_learns_nothing_from_any_machines_test_rows():
    spoiled = ALL.assign(level=ALL["level"].where((ALL["time"] < UNSEEN) | (ALL["machine"] != "007"), 5))
    result = stgraph.benchmark(tanks(), spoiled, "ridge", test_from=UNSEEN)
    table = fleet_model().backtest(ALL, UNSEEN, machine="B")
    pd.testing.assert_frame_equal(result.models["ridge"].backtest(ALL, UNSEEN, machine="B"), table)
    scores = result.by_machine.set_index("machine")
    assert scores["forecasts"]["B"] == len(table)
    assert scores["relative_mae"]["B"] < 0.5


def test_the_commands_name_the_machines(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet_model().save("model")
    ALL.tail(90).replace({"young": "=1+1"}).to_csv("data.csv", index=False)
    for command in ("forecast --plot f.svg", "backtest", "monitor"):
        name, *options = command.split()
        with pytest.raises(SystemExit, match="0"):
            main([name, "model", "--data", "data.csv", "--out", f"{name}.csv", *options])
        assert set(pd.read_csv(f"{name}.csv", dtype=str)["machine"]) == {"007", "B", "'=1+1"}
    assert "Machine 007, from 2024-03-01 08:39:00" in capsys.readouterr().out
    assert "=1+1: level" in (tmp_path / "f.svg").read_text()
    with pytest.raises(StgraphError, match="name one with --machine: 007, B, young"):
        fleet_model().export("model.onnx")
