"""Columns of cells to numbers and words."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stgraph.errors import StgraphError
from stgraph.formatting import number
from stgraph.io.sources import numbers

MAX_WORDS = 30_000
_FLOAT = pa.float64()
Codes = NDArray[np.int16]


def as_strings(cells: pa.Array) -> pa.Array:
    """Cells as trimmed text, null where blank."""
    try:
        text = cells.cast(pa.string())
    except pa.ArrowInvalid:
        raise StgraphError("a file begins as UTF-8 but goes on otherwise; name its `encoding` under `data`") from None
    except pa.ArrowNotImplementedError:
        text = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
    text = pc.utf8_trim(text, ' \t\xa0"\ufeff\x00')
    return pc.if_else(pc.equal(text, ""), None, text)


def distinct(cells: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """The different texts among the cells, and each cell's place among them. Blank is the empty text."""
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return as_strings(encoded.dictionary).fill_null("").to_pylist(), encoded.indices.to_numpy()


@dataclass
class Vocabulary:
    """Numbers the words that one column holds, from 1; code 0 is a cell without a word."""

    codes: dict[str, int] = field(default_factory=lambda: {"": 0})

    @property
    def words(self) -> list[str]:
        return list(self.codes)

    def encode(self, words: list[str], places: NDArray[np.int32]) -> Codes:
        """Past MAX_WORDS the column is free text, and further words share the last code."""
        used = np.flatnonzero(np.bincount(places))
        codes = np.zeros(len(words), np.int16)
        for place in used:
            if len(self.codes) < MAX_WORDS:
                self.codes.setdefault(words[place], len(self.codes))
            codes[place] = self.codes.get(words[place], MAX_WORDS - 1)
        return codes[places]


@dataclass(frozen=True)
class Parsed:
    """A column's numbers, NaN elsewhere. `places` points each cell to one of `words`: its text, or a number's unit."""

    values: NDArray[np.float64]
    words: list[str] = field(default_factory=list)
    places: NDArray[np.int32] | None = None


def parse(cells: pa.Array, decimal: str | None, where: str) -> Parsed:
    """`decimal` is the table's mark, for cells such as 1,234 in a column that does not settle them itself."""
    kind = cells.type
    if kind == _FLOAT:
        return Parsed(cells.to_numpy(False))
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return Parsed(cells.cast(_FLOAT, safe=False).to_numpy(False))
    text, mark = as_strings(cells), decimal or "."
    plain = pc.match_substring_regex(text, rf"^-?\d+([{mark}]\d+)?([eE][+-]?\d+)?$").fill_null(False)
    digits = pc.if_else(plain, text, None)
    values = (pc.replace_substring(digits, ",", ".") if mark == "," else digits).cast(pa.float64()).to_numpy(False)
    others, places = distinct(pc.if_else(plain, None, text))
    meanings = [numbers.readings(other) for other in others]
    if any(meanings):
        decimal = numbers.decimal_mark([*others[:1000], *digits.drop_null()[:100].to_pylist()]) or decimal
        spelled = np.array([_choose(*each, decimal, where) for each in zip(meanings, others, strict=True)])
        values = np.where(np.isnan(values), spelled[places], values)
    words = [numbers.unit_of(other) if meaning else other for meaning, other in zip(meanings, others, strict=True)]
    return Parsed(values, words, places) if any(words) else Parsed(values)


def _choose(meanings: dict[str, float], cell: str, decimal: str | None, where: str) -> float:
    if len(set(meanings.values())) < 2:
        return next(iter(meanings.values()), np.nan)
    if decimal is None and "," in cell:
        raise ambiguous_number(cell, where)
    return meanings[decimal or "."]


def ambiguous_number(cell: str, where: str) -> StgraphError:
    low, high = sorted(numbers.readings(cell).values(), key=abs)
    return StgraphError(
        f'{where}: {cell!r} could be {number(low, 6)} or {number(high, 6)}; set `decimal: ","` or `"."` under `data`'
    )
