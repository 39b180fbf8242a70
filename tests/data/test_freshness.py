import numpy as np
import pytest

from stgraph.data.freshness import Freshness, usual_intervals
from tests.recordings import _, recording_from


def ages_after(recording, trained=None):
    freshness = Freshness(recording.plant, trained)
    freshness.take(recording, len(recording))
    return freshness.ages()


def old_rows(recording, sensor, trained=None):
    freshness, column, found = Freshness(recording.plant, trained), recording.plant.position[sensor], []
    for end in range(1, len(recording) + 1):
        freshness.take(recording[:end], 1)
        found.append(freshness.ages().old[column])
    return np.flatnonzero(found).tolist()


def assays(every, until, rows):
    return [float(row) if row % every == 0 and row <= until else _ for row in range(rows)]


@pytest.mark.parametrize(
    ("values", "detail", "first_old"),
    [
        (assays(1, 40, 80), {}, 44),
        (assays(5, 40, 80), {"held": True}, 56),
        ([min(row // 5, 8) for row in range(80)], {"held": True}, 56),  # still read, but never anew
        (assays(5, 40, 80), {"delay": "2min"}, 58),
        (assays(5, 40, 80), {"fill": "1h"}, 56),
    ],
)
def test_a_target_is_old_after_three_of_its_usual_intervals(values, detail, first_old):
    recording = recording_from({"y": values}, sensors={"y": detail}, window=20)
    assert old_rows(recording, "y") == list(range(first_old, 80))
    ages = ages_after(recording)
    assert (ages.last[0], ages.seconds[0]) == (np.nanmax(values), 39 * 60)


def test_an_outage_does_not_make_the_next_one_usual():
    values = np.arange(60.0)
    values[20:30] = values[40:50] = _
    assert old_rows(recording_from({"y": values}), "y") == [*range(23, 30), *range(43, 50)]


def test_a_held_setpoint_never_ages_but_one_that_is_read_does():
    columns = {"y": np.arange(30.0), "held": assays(1, 9, 30), "read": assays(1, 9, 30)}
    recording = recording_from(columns, controls=["held", "read"], sensors={"held": {"held": True}})
    assert (old_rows(recording, "held"), old_rows(recording, "read")) == ([], list(range(13, 30)))


@pytest.mark.parametrize("detail", [{}, {"held": True}, {"delay": "5min"}])
def test_training_tells_how_long_a_rare_assay_may_stand(detail):
    recording = recording_from({"y": assays(100, 500, 900)}, sensors={"y": detail})
    trained = usual_intervals(recording)
    assert trained.tolist() == [6000]
    assert old_rows(recording[490:790], "y")  # which rows with a single assay cannot tell
    assert not old_rows(recording[490:790], "y", trained)
    assert ages_after(recording[490:], trained).old[0]


def test_a_value_that_was_old_before_the_first_row_is_old_at_once():
    recording = recording_from({"y": assays(100, 500, 900)}, sensors={"y": {"held": True}})
    assert ages_after(recording[-3:], usual_intervals(recording)).old[0]


def test_a_grade_that_stands_is_not_old_even_as_a_target():
    recording = recording_from({"y": [1.0] * 5 + [2.0] * 60}, sensors={"y": {"held": True, "category": True}})
    assert not old_rows(recording, "y")
