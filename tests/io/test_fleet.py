"""A fleet's machines read as each would by itself, however they were saved."""

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.data.offsets import levelled
from stgraph.data.reading import read
from stgraph.errors import StgraphError
from stgraph.evaluation.folds import rolling_folds
from tests.fleets import SENSORS, interleaved, one_tank, tanks
from tests.plants import tank

TABLES = {
    "007": one_tank("007", 60, seed=1, start=25),
    "=1+1": one_tank("=1+1", 40, seed=2, higher=30).assign(inlet_temp=np.nan),
    "NA": one_tank("NA", 90, seed=3, start=0.5).drop(index=range(30, 50)),
}


def assert_as_alone(recording, tables, plant=None):
    assert set(recording.machines) == set(tables)
    for name, own in recording.each_machine():
        alone = read(plant or tank(), tables[name].drop(columns="machine"))
        assert own.times.equals(alone.times)
        for part in ("run_start", "values", "age", "stopped"):
            np.testing.assert_allclose(getattr(own, part), getattr(alone, part), rtol=1e-9)
    assert len(np.unique(recording.run)) == sum(len(np.unique(own.run)) for _, own in recording.each_machine())


def merged_cells(tables):
    table = pd.concat(tables, ignore_index=True)
    return table.assign(machine=table["machine"].mask(table["machine"].duplicated()))


LAYOUTS = {
    "interleaved": lambda tables: interleaved(*tables),
    "one after another": lambda tables: pd.concat(tables[::-1]),
    "long": lambda tables: interleaved(*tables).melt(["time", "machine"], var_name="tag").dropna(),
    "merged cells": merged_cells,
    "repeated headers": lambda tables: pd.concat(
        part for table in tables for part in (table, pd.DataFrame([table.columns], columns=table.columns))
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_each_machine_its_own_rows_and_times(tmp_path, layout):
    LAYOUTS[layout](list(TABLES.values())).to_csv(tmp_path / "all.csv", index=False)
    assert_as_alone(read(tanks(), tmp_path / "all.csv"), TABLES)


@pytest.mark.parametrize(
    ("fleet", "paths"),
    [("files", ["{}.csv"]), ("files", ["{}/data.csv"]), ("folders", ["{}/early.csv", "{}/late.csv"])],
)
def test_files_and_folders_name_machines_and_init_finds_them(tmp_path, fleet, paths):
    for name, table in TABLES.items():
        for path, rows in zip(paths, np.array_split(np.arange(len(table)), len(paths)), strict=True):
            (path := tmp_path / path.format(name)).parent.mkdir(exist_ok=True)
            table.iloc[rows].drop(columns="machine").dropna(axis=1).to_csv(path, index=False)
    recording = read(tanks(data={"fleet": fleet}), tmp_path)
    assert_as_alone(recording, TABLES)
    assert stgraph.init(tmp_path).data.fleet == fleet
    assert list(read(recording.plant, tmp_path / paths[0].format("007")).machines) == ["007"]


def test_a_row_without_a_machine_is_left_out_and_not_given_to_its_neighbour(caplog):
    table = interleaved(*TABLES.values())
    lost = table.index[table["machine"] == "007"][[5, 6]]
    table.loc[lost, "machine"] = None
    assert_as_alone(read(tanks(), table), TABLES | {"007": TABLES["007"].drop(index=[5, 6])})
    assert "left out rows with no machine" in caplog.text


def test_nothing_passes_from_one_machine_to_the_next():
    """The first ends stopped, with an assay still to come, just as the second starts."""
    changes = {"stopped": {"when": "valve", "below": 5, "restart": "10min"}}
    changes["sensors"] = {"level": {"delay": "5min", "held": True}, "inlet_temp": {"fill": 9}}
    tables = {"A": one_tank("A", 30), "B": one_tank("B", 30, seed=1, start=30)}
    tables["A"].loc[28:, "valve"], tables["B"].loc[:3, "inlet_temp"] = 0, np.nan
    assert_as_alone(read(tanks(**changes), pd.concat(tables.values())), tables, tank(**changes))


def test_each_machine_passes_through_the_repeated_hour_by_itself():
    instants = pd.date_range("2024-10-26 23:30", periods=150, freq="min", tz="UTC").tz_convert("Europe/Berlin")
    table = pd.concat(
        one_tank(name, 150, seed).assign(time=instants.tz_localize(None)) for seed, name in enumerate("AB")
    )
    for _, own in read(tanks(data={"zone": "Europe/Berlin"}), table).each_machine():
        assert (own.times == instants).all()


def test_machines_number_their_modes_alike():
    modes = {"A": ["slow", "fast"], "B": ["clean", "fast"]}
    table = pd.concat(one_tank(name, 20).assign(mode=words * 10) for name, words in modes.items())
    recording = read(tanks(stages={"more": "mode"}), table)
    states = recording.plant.details["mode"].states
    assert recording.values[:, -1].tolist() == [states[word] for word in table["mode"]]


def test_a_table_without_machines_is_shared_while_each_one_runs():
    weather = one_tank("", 200, start=-50)[["time", "inlet_temp"]]
    tables = [one_tank("A", 40).drop(columns="inlet_temp"), one_tank("B", 30, start=20).drop(columns="inlet_temp")]
    shared = {each["machine"][0]: each.merge(weather) for each in tables}
    assert_as_alone(read(tanks(), [interleaved(*tables), weather]), shared)
    with pytest.raises(StgraphError, match="has 'valve', as the machines do, but does not say whose"):
        read(tanks(), [shared["A"], shared["B"].drop(columns="machine")])


def test_the_aligned_table_reads_back_and_init_drafts_the_column(tmp_path):
    table, plant = interleaved(*TABLES.values()).rename(columns={"machine": "Line"}), tanks(data={"fleet": "Line"})
    result = stgraph.check(plant, table, out=tmp_path / "aligned.csv")
    assert_as_alone(read(plant, tmp_path / "aligned.csv"), TABLES)
    assert result.machines.set_index("machine")["rows"].to_dict() == {name: len(own) for name, own in TABLES.items()}
    assert "machine =1+1: no reading, so masked: inlet_temp" in str(result)
    draft = stgraph.init(table)
    assert draft.data.fleet == "Line"
    assert draft.step == pd.Timedelta("1min")
    assert sorted(read(draft, table).plant.sensors) == sorted(SENSORS)


def test_a_setting_that_differs_only_between_machines_is_constant_at_one_level():
    table = pd.concat(one_tank(str(n), 40, n, higher=7.3 * n).assign(inlet_temp=0.1 + 1.7 * n) for n in range(5))
    values = levelled(read(tanks(), table), boundary=200).values
    assert np.ptp(values[:, 1]) == 0
    np.testing.assert_allclose(values.reshape(5, 40, 4).mean(axis=1), [table[SENSORS].mean()] * 5)


def test_folds_cut_every_machine_at_one_time():
    recording = read(tanks(), interleaved(one_tank("A", 300), one_tank("B", 100, start=250), one_tank("C", 120)))
    tested = []
    for fold in rolling_folds(recording, 3):
        origins = recording.origins(fold.start)
        origins = origins[recording.rank[origins] < fold.stop]
        known, training = recording.before(fold.start), recording.scored_origins(stop=fold.validation)
        assert known.times.max() < recording.times[origins].min()
        assert len(known) == (recording.times <= known.times.max()).sum()
        assert recording.times[training + 6].max() < recording.times[recording.rank >= fold.validation].min()
        assert recording.times[training].is_monotonic_increasing
        tested += origins.tolist()
    assert sorted(tested) == recording.origins(rolling_folds(recording)[0].start).tolist()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"fleet": "line"}, "no column 'line'; `fleet` is files, folders or one of time"),
        ({"fleet": "machine", "runs": "Machine"}, "names the machines of the `fleet` already"),
        ({"sources": {"files": "a.csv", "fleet": "line"}}, "give `fleet` for all the data"),
        ({}, "train one model of them all with `fleet: machine`"),
    ],
)
def test_mistakes_are_named(data, message):
    with pytest.raises(StgraphError, match=message):
        read(tank(data=data), interleaved(*TABLES.values()))
