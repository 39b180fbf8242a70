import numpy as np
import pytest

import stgraph
from stgraph.simulate.extrusion import GAUGE, PUMP, SCREW
from stgraph.simulate.inspection import CLASSES
from stgraph.simulate.registry import create
from tests.simulators import hold, onset, quiet, response


@pytest.fixture(scope="module")
def shift():
    line = create("extrusion", {"runs": 24, "shortest": 8, "longest": 12})
    return line.history(truth=["anomaly"]), line.answers()


def test_the_tube_holds_the_polymer_and_the_gel_that_were_pumped():
    state = quiet("extrusion").truth
    pumped = SCREW * state["screw_speed"] + PUMP * state["pump_speed"]
    assert np.pi / 4 * state["diameter"] ** 2 * state["line_speed"] == pytest.approx(pumped)


@pytest.mark.parametrize("speed", [60, 150, 300])
def test_the_delay_to_the_gauge_follows_the_speed(speed):
    line = quiet("extrusion")
    hold(line, 120, {"line_speed_set": speed})
    change = response(line, 100, screw_speed=2)
    seconds = onset(change["diameter"], 0.5) - onset(change["hot_diameter"], 0.5)
    assert seconds == pytest.approx(GAUGE / speed * 60, abs=1)
    link = next(link for link in line.links() if link.target == "diameter")
    assert seconds == pytest.approx(link.travel / line.truth[link.speed], abs=1)


def test_runs_start_up_run_down_and_are_read_apart(shift):
    history, _ = shift
    speed = history.groupby("run")["line_speed"]
    assert (np.maximum(speed.first(), speed.last()) < 0.25 * speed.median()).all()
    assert np.array_equal(stgraph.read("extrusion", history).run + 1, history["run"])


def test_the_counters_integrate_the_speed_and_reset(shift):
    history, _ = shift
    runs = history.groupby("run")
    assert runs["run_length"].last().to_numpy() == pytest.approx(runs["line_speed"].sum().to_numpy() / 60, rel=0.002)
    assert (runs["drum_length"].diff() < -2000).sum() >= 3


def test_the_labels_are_the_rows_true_classes(shift):
    history, answers = shift
    classes = np.zeros(len(history), dtype=int)
    for label in answers["labels"].itertuples():
        classes[history["time"].between(label.start, label.end)] = CLASSES.index(label.label)
    assert np.array_equal(classes, history["true_anomaly"])
    assert set(classes) == set(range(5))


def test_a_run_fails_for_a_severe_anomaly_and_passes_with_a_faint_one(shift):
    _, answers = shift
    results = answers["results"].set_index("run")["label"]
    worst = answers["labels"].groupby("run")["severity"].max().reindex(results.index, fill_value=0)
    assert set(results[worst > 0.75]) == {"fail"}
    assert set(results[worst < 0.25]) == {"pass"}
