import pytest
from hypothesis import given
from hypothesis import strategies as st

from stgraph.data.sources.numbers import decimal_mark, readings


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_read_back(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert readings(text) == {marks[1]: hundredths / 100}


@pytest.mark.parametrize(
    ("text", "value"), [("(2.5)", -2.5), ("2.5-", -2.5), ("１２.5", 12.5), ("12.5 %", 12.5), ("-4,3E-04", -4.3e-4)]
)
def test_other_spellings(text, value):
    assert list(readings(text).values()) == [value]


@pytest.mark.parametrize("text", ["1.2.3", "(2", "12 34", "<0.1", "1e", ".", "11.03.2024"])
def test_what_is_no_number(text):
    assert not readings(text)


def test_only_unambiguous_cells_vote():
    assert decimal_mark(["1,234", "1.234", "7"]) is None
    assert decimal_mark(["1.234", "0,123"]) == ","
