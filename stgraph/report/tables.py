"""A page's tables, as the macro `table` of `parts.html` sets them and `tables.js` sorts and searches them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlencode

import pandas as pd

from stgraph.formatting import MISSING, number

MOST_ROWS = 10_000  # more would make the page slow to open
LONGEST_WORD = 16
Format = str | Callable[[Any], str]  # such as ".1%"


class Cell(NamedTuple):
    text: str
    order: float | None  # a number's value, to sort by


class Tagged(NamedTuple):
    """A cell's text, set as a tag. The tone is `good`, `doubtful`, `bad` or none."""

    text: str
    tone: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame  # with headings for column names
    formats: Mapping[str, Format] = field(default_factory=dict)  # by default, `number`
    links: Sequence[str] | None = None  # where each row leads, if anywhere
    file: str = "the table that is saved"  # where the rows past `MOST_ROWS` are

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def shown(self) -> int:
        return min(len(self), MOST_ROWS)

    @property
    def headings(self) -> list[tuple[str, str]]:
        """Each with its column's class."""
        return [(str(name), _kind(column)) for name, column in self.frame.items()]

    def rows(self) -> Iterator[tuple[str, tuple[Cell | Tagged, ...]]]:
        """Each one's link and cells."""
        columns = [_cells(column, self.formats.get(str(name))) for name, column in self.frame[:MOST_ROWS].items()]
        return zip(self.links or [""] * len(self), zip(*columns, strict=True), strict=False)


def titled(frame: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """These columns under their headings, less those that the frame lacks or that have nothing in them."""
    table = frame.filter(list(headings))
    filled = (table.notna() & table.astype(object).ne("")).any() | table.empty
    return table.loc[:, filled].rename(columns=headings)


def link(section: str, **choices: object) -> str:
    """An address within the page, as `links.js` reads it."""
    return f"#{section}?{urlencode(choices, doseq=True)}"


def rows_with(table: str, *cells: object) -> str:
    """A link to those rows of a table that have all these cells."""
    return link(table, **{"is": cells})


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _kind(column: pd.Series) -> str:
    """In `long` text a word may be broken, so that long tags do not push other columns off the paper."""
    if column.dtype.kind in "iufM":
        return "time" if column.dtype.kind == "M" else "number"
    words = " ".join(text for text in column.unique() if isinstance(text, str)).split()
    return "long" if max(map(len, words), default=0) > LONGEST_WORD else "text"


def _cells(column: pd.Series, form: Format | None) -> list[Cell | Tagged]:
    if column.dtype.kind == "M":
        pattern = "%Y-%m-%d %H:%M" + ":%S" * bool(column.dt.second.any())
        column = column.dt.strftime(pattern)
    if column.dtype.kind not in "iuf":
        texts = column.astype(object).where(column.notna(), "")
        return [text if isinstance(text, Tagged) else Cell(str(text), None) for text in texts]
    form = form or (partial(number, digits=4) if column.dtype.kind == "f" else ",")
    write = form if callable(form) else f"{{:{form}}}".format
    return [Cell(MISSING, None) if pd.isna(value) else Cell(write(value), value) for value in column.tolist()]
