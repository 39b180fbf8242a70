import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stgraph
from stgraph.evaluation.folds import Fold, rolling_folds
from tests.plants import tank, tank_history


@pytest.fixture(scope="module")
def recording():
    return stgraph.read(tank(), tank_history(1000))


def test_the_default_split_is_seven_one_two(recording):
    assert rolling_folds(recording) == [Fold(700, 800, 1000)]


def test_split_dates(recording):
    assert rolling_folds(recording, 1, "2024-03-01T05:00", "2024-03-01T10:00") == [Fold(300, 600, 1000)]
    assert rolling_folds(recording, test_from="2024-03-01T08:00") == [Fold(420, 480, 1000)]


@settings(max_examples=12)
@given(st.integers(1, 9), st.integers(200, 280))
def test_folds_test_every_origin_once(count, gap):
    recording = stgraph.read(tank(), tank_history(320).drop(range(gap, gap + 20)))
    folds = rolling_folds(recording, count)
    tested = np.concatenate([fold.tested_rows(recording).origins(fold.start) for fold in folds])
    assert len(folds) == count
    assert list(tested) == list(recording.origins(240))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"test_from": "2030-01-01"}, "the data runs from"),
        ({"validate_from": "2020-01-01"}, "the data runs from"),
        ({"test_from": "soon"}, "not a time"),
        ({"validate_from": "2024-03-01T15:00"}, "before the test rows"),
        ({"test_from": "2024-03-01T16:38"}, "too few rows"),
        ({"count": 500}, "too few rows"),
    ],
)
def test_impossible_splits(recording, arguments, words):
    with pytest.raises(stgraph.StgraphError, match=words):
        rolling_folds(recording, **arguments)
