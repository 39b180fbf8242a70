import json
import re
from dataclasses import fields
from datetime import timedelta
from fnmatch import fnmatchcase
from itertools import product

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stgraph import StgraphError
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.plant.names import NameIndex, may_overlap
from stgraph.plant.plant import ELAPSED
from tests.plants import plant_from

STRAND = """name: strand
step: 5min
window: 1h
horizon: 12
stages:
  mixing: [water, moisture]
  strand: [speed, wb*]
  lab: [feo]
targets: [moisture, wb*]
controls: [water, speed]
"""
COLUMNS = ["wb10", "feo", "wb2", "speed", "moisture", "wb1", "water", "unused"]


def strand(more="", columns=COLUMNS, **changes):
    return bind(plant_from(STRAND + more).changed(changes), columns, timedelta(minutes=20))


def lags(plant):
    return {(link.source, link.target): link.lag for link in plant.links}


def test_patterns_match_in_natural_order_and_other_columns_are_ignored():
    plant = strand()
    assert plant.sensors == ["water", "moisture", "speed", "wb1", "wb2", "wb10", "feo"]
    assert plant.targets == ["moisture", "wb1", "wb2", "wb10"]
    assert (plant.window, plant.horizon) == (12, 12)


def test_a_name_in_full_outranks_a_pattern():
    plant = strand(stages={"lab": ["feo", "wb2"], "rest": "w*"})
    assert plant.stages == {"mixing": ["water", "moisture"], "strand": ["speed", "wb1", "wb10"], "lab": ["feo", "wb2"]}


def test_names_match_loosely_unless_one_is_exact():
    assert strand(columns=[" FeO ", *COLUMNS[2:]]).stages["lab"] == [" FeO "]
    assert strand(columns=["FEO", *COLUMNS]).stages["lab"] == ["feo"]
    assert NameIndex(["a[1]", "a1", "a?"]).match("a[*") == ["a[1]"]


@given(st.lists(st.text("ab*", min_size=1, max_size=4), min_size=2, max_size=2))
def test_patterns_agree_with_fnmatch(patterns):
    names = ["".join(letters) for size in range(1, 7) for letters in product("ab", repeat=size)]
    first, second = ({name for name in names if fnmatchcase(name, pattern)} for pattern in patterns)
    assert set(NameIndex(names).match(patterns[0])) == first
    assert may_overlap(*patterns) == bool(first & second)


def test_chains_run_through_sensors_or_whole_stages():
    assert lags(strand("edges: [{chain: [wb*], lag: 90s}]")) == {("wb1", "wb2"): 90, ("wb2", "wb10"): 90}
    assert set(lags(strand("edges: [{chain: [mixing, speed, lab]}]"))) == {
        ("water", "speed"),
        ("moisture", "speed"),
        ("speed", "feo"),
    }


def test_the_narrower_edge_wins_and_loops_are_allowed():
    plant = strand("edges: [{from: water, to: feo, lag: 1s}, {from: mixing, to: lab, lag: 9s}, {from: lab, to: water}]")
    assert lags(plant) == {("water", "feo"): 1, ("moisture", "feo"): 9, ("feo", "water"): None}
    assert len(nx.find_cycle(plant.graph())) == 2


def test_a_lag_that_follows_a_speed():
    plant = strand("edges: [{from: wb1, to: wb2, distance: 300cm, speed: speed}]\nsensors: {speed: {unit: m/min}}")
    assert plant.links[0].travel / 2 == pytest.approx(90)


def test_detail_for_one_sensor_overrules_its_group():
    details = strand("sensors: {wb2: {unit: K}, strand: {unit: C, iqr: 3, smooth: 2}, feo: {smooth: 2}}").details
    assert [(details[name].unit, details[name].iqr) for name in ("wb1", "wb2")] == [("C", 3), ("K", 3)]
    assert (details["speed"].iqr, details["wb1"].smooth, details["feo"].smooth) == (None, None, 2)


def test_a_sensor_found_under_an_alias_keeps_its_own_name():
    more = "sensors: {wb1: {aliases: [wb_first]}, feo: {reported: wb_time}}"
    renamed = ["WB_first" if name == "wb1" else name for name in COLUMNS]
    for columns in (renamed, [*renamed, "wb1"]):
        assert strand(more, [*columns, "wb_time"]).sensors == strand().sensors


def test_patterns_in_a_formula_leave_out_derived_sensors():
    plant = strand("sensors: {wb_gap: {derived: {difference: [wb_top, wb1]}}, wb_top: {derived: {peak: wb*}}}")
    assert {name: each.inputs for name, each in plant.derived.items()} == {
        "wb_top": ["wb1", "wb2", "wb10"],
        "wb_gap": ["wb_top", "wb1"],
    }
    assert list(plant.derived) == ["wb_top", "wb_gap"]
    assert plant.tags == strand().sensors


@pytest.mark.parametrize("step", ["5min", "event"])
def test_binding_again_to_its_own_sensors_gives_the_same_plant(step):
    more = """
sensors:
  "*": {hampel: 4}
  wb1: {aliases: first}
  feo: {reported: feo_time, horizon: 0}
  wb_latest: {derived: {latest: wb*, period: 1h}}
  total: {derived: {sum: [water, speed]}}
stopped: [{when: SPEED, below: 1}]
edges: [{chain: wb*, lag: 1min}, {from: rest, to: lab}]
"""
    columns = ["first", "wb02", "feo_time", *(name for name in COLUMNS if name != "wb1")]
    plant = strand(more, columns, step=step, stages={"rest": "*"}, targets=["feo"])
    again = bind(PlantFile.parse(json.loads(json.dumps(plant.file.content()))), plant.sensors, plant.step)
    assert plant.sensors[-1] == (ELAPSED if step == "event" else "unused")
    for field in fields(plant)[1:]:
        assert getattr(again, field.name) == getattr(plant, field.name)


@pytest.mark.parametrize(
    ("more", "changes", "message"),
    [
        ("", {"stages": {"lab": ["fe0"]}}, "line 8: the data has no column 'fe0'; did you mean 'feo'?"),
        ("", {"columns": ["Feo", "FEO", *COLUMNS[2:]]}, "line 8: 'feo' could be 'FEO' or 'Feo'"),
        ("", {"controls": ["wb2"]}, "line 10: 'wb2' is a target too"),
        ("", {"window": "30d"}, "line 3: the window may be 5,000 steps at most"),
        ("", {"horizon": 0}, "line 4: horizon 0 is for values that are known late"),
        ("", {"columns": COLUMNS + [f"wb_{n}" for n in range(10_000)]}, "10,000 at most"),
        ("edges: {from: wb*, to: wb*}", {"columns": COLUMNS + [f"wb_{n}" for n in range(1500)]}, "2,000,000 pairs"),
        ("edges: [{from: feo, to: lab}]", {}, "line 11: this edge leads from 'feo' to itself"),
        ("edges: [{from: feo, to: rest}]", {"stages": {"rest": "wb*"}}, "stage 'rest' has no sensor of its own"),
        ("edges: [{chain: [feo]}]", {}, "at least two"),
        ("edges: [{chain: wb*, distance: 1m, speed: speed}]", {}, "give 'speed' a unit of speed"),
        ("stopped: {when: wb*, below: 1}", {}, "'wb*' stands for several sensors"),
        ("sensors: {feo: {unit: a}, FeO: {unit: b}}", {}, "'FeO' is repeated"),
        ("sensors: {wb*: {aliases: x}}", {}, "`aliases` is for one sensor"),
        ("sensors: {feo: {aliases: x}, water: {aliases: X}}", {}, "already an alias of 'feo'"),
        ("sensors: {feo: {aliases: water}}", {}, "line 6: 'water' is an alias of 'feo'"),
        ("sensors: {moisture: {smooth: 3}}", {}, "only other inputs are smoothed"),
        ("sensors: {x: {derived: {sum: wb*}}}", {}, "'x' is in no stage"),
        ("sensors: {feo: {derived: {ratio: wb*}}}", {}, "`ratio` takes 2 sensors, not 3"),
        ("sensors: {feo: {derived: {peak: wb*, positions: [1, 2]}}}", {}, "2 positions for 3 sensors"),
        ("sensors: {feo: {derived: {sum: wb1}}, wb1: {derived: {sum: feo}}}", {}, "derived from itself"),
        ("sensors: {water: {derived: {sum: [speed, moisture]}}}", {}, "derive it from controls"),
    ],
)
def test_mistakes(more, changes, message):
    with pytest.raises(StgraphError, match=re.escape(message)):
        strand(more, **changes)


LOOPED = ["water", "moisture", "speed", "wb1", "wb2", "feo"]


def test_a_loop_cost_and_external_are_bound_to_their_sensors():
    text = "loops: {measured: Moisture, output: wat*}\nsensors: {wb*: {cost: -0.5}, feo: {external: true}}"
    plant = bind(plant_from(STRAND + text), LOOPED)
    assert [(loop.measured, loop.output, loop.setpoint) for loop in plant.loops] == [("moisture", "water", None)]
    assert [plant.details[name].cost for name in LOOPED] == [None, None, None, -0.5, -0.5, None]
    assert [name for name in LOOPED if plant.details[name].external] == ["feo"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("loops: [{measured: moisture}]", "output"),
        ("loops: [{measured: moisture, output: water, setpont: speed}]", "did you mean 'setpoint'"),
        ("loops: [{measured: moisture, output: watr}]", "did you mean 'water'"),
        ("loops: [{measured: wb*, output: speed}]", "wb\\*"),
        ("loops: [{measured: moisture, output: water, setpoint: water}]", "are different sensors"),
        ("loops: [{measured: moisture, output: MOISTURE}]", "'moisture' stands twice"),
        ("loops: [{measured: feo, output: water}]\nsensors: {feo: {external: true}}", "no loop can move it"),
        ("sensors: {water: {cost: cheap}}", "cost"),
        ("sensors: {water: {cost: inf}}", "cost"),
        ("sensors: {feo: {external: maybe}}", "external"),
    ],
)
def test_a_wrong_loop_cost_or_external_is_named_with_its_line(text, message):
    with pytest.raises(StgraphError, match=f"line 11.*{message}"):
        bind(plant_from(STRAND + text), LOOPED)
