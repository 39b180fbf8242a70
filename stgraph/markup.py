"""The small pieces of HTML that a notebook shows. All text is escaped, and what is long is cut."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice
from typing import TYPE_CHECKING

from stgraph.formatting import number

if TYPE_CHECKING:
    import pandas as pd

ROWS, COLUMNS, CELL, TEXT = 20, 16, 300, 6000  # the most that is shown; the last two in characters


class Html(str):
    """Text that is markup already."""


def card(title: str, *parts: str) -> str:
    """A heading and its parts. Those that are plain text become paragraphs."""
    body = "".join(part if isinstance(part, Html) else f"<p>{_text(part, TEXT)}</p>" for part in parts if part)
    # Without these classes Jupyter would typeset what lies between two dollar signs in tags' names.
    return f'<div class="stgraph tex2jax_ignore mathjax_ignore"><p><b>{_text(title, CELL)}</b></p>{body}</div>'


def table(header: Sequence[object], rows: Iterable[Iterable[object]], count: int) -> Html:
    """The first of `count` rows; nothing if there are none."""
    lines = [_row("th", header), *(_row("td", row) for row in islice(rows, ROWS))]
    if count > ROWS:
        lines.append(_row("td", [f"… and {count - ROWS:,} more"]))
    return Html(f"<table><thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table>" if count else "")


def frame(data: "pd.DataFrame") -> Html:
    shown = data.iloc[:ROWS, :COLUMNS].astype(object)
    return table(list(shown.columns), shown.where(shown.notna(), None).itertuples(index=False), len(data))


def lines(text: str) -> Html:
    """As a terminal would show it."""
    return Html(f"<pre>{_text(text, TEXT)}</pre>")


def _row(tag: str, cells: Iterable[object]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            value = None if math.isnan(value) else f"{value:.3f}" if 0.1 <= abs(value) < 100 else number(value, 4)
            return f"<{tag}>{value or '–'}</{tag}>"
        return f'<{tag} style="text-align:left">{"–" if value is None else _text(str(value), CELL)}</{tag}>'

    return f"<tr>{''.join(map(cell, cells))}</tr>"


def _text(text: str, most: int) -> str:
    return escape(text[:most]) + "…" * (len(text) > most)
