import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from stgraph.data.derived import evaluate, with_derived_controls
from stgraph.plant.derived import Derived
from tests.recordings import _, column, recording_from


@pytest.mark.parametrize(
    ("operation", "expected"),
    [("sum", [8, 1, _]), ("mean", [4, 0.5, 3]), ("difference", [4, 1, _]), ("ratio", [3, _, _])],
)
def test_arithmetic(operation, expected):
    recording = recording_from({"a": [6, 1, 3], "b": [2, 0, _]}, sensors={"d": {"derived": {operation: ["a", "b"]}}})
    assert_array_equal(column(recording, "values", "d"), expected)
    assert_array_equal(column(recording, "measured", "d"), expected)


@given(st.floats(3, 9), st.sets(st.integers(1, 4), max_size=2))
def test_the_peak_of_a_parabola_is_exact_whichever_boxes_are_missing(top, missing):
    positions = np.array([0, 1.5, 4, 5, 8, 13])
    profile = 400 - (positions - top) ** 2
    profile[list(missing)] = _
    peak = evaluate(Derived(peak=["wb*"], positions=list(positions)), profile[None])[0]
    highest = positions[np.nanargmax(profile)]
    assert peak == pytest.approx(highest if highest in (0, 13) else top)


def test_a_peak_that_cannot_be_placed_is_missing():
    profiles = np.array([[1, 2, 3, 4], [1, 2, 3, _], [_, 3, 2, 1], [5, 5, 5, 5], [_, _, _, _], [1, 3, 3, 1]])
    assert_array_equal(evaluate(Derived(peak=["wb*"]), profiles), [4, _, _, _, _, 2.5])


def test_the_latest_tap_hole_and_its_correction():
    taps = {
        "tap1": [1500, 1505, 1505, 1505, 1505, 1505, _, _, 1520, 1520],
        "tap2": [1400, 1400, 1400, 1310, 1510, 1510, 1510, 1510, 1510, 1510],
    }
    recording = recording_from(taps, sensors={"iron": {"derived": {"latest": "tap*", "period": "3min"}}})
    assert recording.plant.details["tap1"].missing == [0]
    assert_array_equal(column(recording, "values", "iron"), [_, 1505, 1505, 1310, 1510, 1510, 1510, 1510, 1520, 1520])
    assert_array_equal(column(recording, "measured", "iron"), [_, 1505, _, _, 1510, _, _, _, 1520, _])


def test_a_derived_sensor_waits_for_its_slowest_input_and_is_fresh_with_its_assay():
    sensors = {
        "twice": {"derived": {"sum": ["total", "flow"]}},
        "total": {"derived": {"sum": ["lab", "flow"]}},
        "lab": {"held": True, "delay": "2min"},
    }
    recording = recording_from({"lab": [10, 10, 10, 20, 20, 20], "flow": range(6)}, sensors=sensors)
    assert_array_equal(column(recording, "values", "total"), [_, _, 10, 11, 12, 23])
    assert_array_equal(column(recording, "values", "twice"), [_, _, 10, 12, 14, 26])
    assert_array_equal(column(recording, "measured", "total"), [10, _, _, 23, _, _])
    assert_array_equal(column(recording, "measured", "twice"), [10, _, _, 26, _, _])


def test_a_derived_sensor_has_its_own_valid_range():
    sensors = {"d": {"derived": {"ratio": ["a", "b"]}, "valid": [0, 5]}}
    assert_array_equal(column(recording_from({"a": [1, 1], "b": [1, 0.1]}, sensors=sensors), "measured", "d"), [1, _])


def test_derived_controls_follow_each_plan():
    history = recording_from(
        {"y": [0, 0], "a": [1, 2], "b": [10, _]},
        controls=["total", "a", "b"],
        sensors={"total": {"derived": {"sum": ["a", "b"]}}},
    )
    plans = np.array([[[99, 5, 20], [_, 5, _], [99, _, _]]])
    assert_allclose(with_derived_controls(plans, history), [[[25, 5, 20], [15, 5, _], [_, _, _]]])
