import zlib
from base64 import b64decode

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stgraph.formatting import number
from stgraph.report.explorer import EXPLORER, Line, Trend
from stgraph.report.labels import distinct_labels


def unpacked(packed):
    planes = np.frombuffer(zlib.decompress(b64decode(packed["bytes"])), np.uint8).reshape(8, -1)
    values = planes.T.copy().view("<f8").ravel() / 10 ** packed["decimals"]
    return values.cumsum().astype(int) if packed.get("summed") else values


@pytest.mark.parametrize(("level", "wobble"), [(0, 1e-6), (22.8, 1), (335_370, 0.5), (1e12, 1e9)])
def test_a_thinned_series_keeps_every_spike_gap_and_close_up(level, wobble):
    values, spikes = level + wobble * np.random.default_rng(0).normal(size=100_003), np.arange(7, 100_000, 997)
    values[spikes] += 50 * wobble * (-1) ** spikes
    values[40_000:40_500], values[-1] = np.nan, 2.4e30
    packed = Trend("", "", [Line("", "measured", values)], close_ups=[(70_000, 70_010)]).packed(4000)
    rows, shown = unpacked(packed["rows"]), unpacked(packed["lines"][0]["values"])
    assert len(rows) < 4500
    assert {*spikes[np.isfinite(values[spikes])], 100_002, *range(70_000 - EXPLORER.margin, 70_010)} <= set(rows)
    assert np.isnan(shown).any()
    np.testing.assert_allclose(shown, values[rows], rtol=1e-12, atol=wobble / 100)


@given(st.sets(st.text("ab01.", min_size=1, max_size=60), max_size=12))
def test_labels_differ_if_names_do(names):
    assert len(set(distinct_labels(names, 8))) == len(names)


def test_a_number_in_a_name_is_not_cut_in_half():
    assert distinct_labels(["Stage1.Output.Measurement10.U.Actual"], 22) == ["Stage1.Outp…10.U.Actual"]


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.0, "0"), (-0.0, "0"), (1.25e-5, "0.0000125"), (335370.2, "335370"), (-99999.7, "-100000"), (2.4e30, "2.4e+30")],
)
def test_numbers_are_ordinary(value, text):
    assert number(value) == text
