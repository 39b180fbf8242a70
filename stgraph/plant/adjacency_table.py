"""Adjacency tables: a matrix in which rows act on columns, or a list of edges."""

import csv
import io
import math
from collections import Counter
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import Any

from stgraph.errors import StgraphError, nearest
from stgraph.files.encoding import encoding_of
from stgraph.plant.graph_content import EDGE_KEYS, Network, check_size, misspelled
from stgraph.plant.names import fold

MAX_BYTES = 20_000_000
MAX_NODES = 2000  # of a matrix
ENDS = (("from", "to"), ("source", "target"))
FORMS = "a square matrix whose rows and columns name the same sensors, or a list with the columns from and to"

Rows = list[list[Any]]


def read_table(path: Path) -> Network | None:
    """None if the file is no adjacency table."""
    if path.stat().st_size > MAX_BYTES or not (encoding := encoding_of(raw := path.read_bytes())):
        return None
    text = raw.decode(encoding, "replace").removeprefix("\ufeff").replace("\N{NO-BREAK SPACE}", " ")
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in text.splitlines()))
    try:
        cells = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t")
        filled = ([cell.strip() for cell in row] for row in cells if any(map(str.strip, row)))
        rows = list(dropwhile(lambda row: _is_text(row[0]) and not any(row[1:]), filled))  # titles
    except csv.Error:
        return None
    width = max((n + 1 for n, cell in enumerate(rows[0]) if cell), default=0) if rows else 0
    if long := next((row for row in rows if any(row[width:])), None):
        if _ends(rows[0]) or not rows[0][0]:
            raise StgraphError(f"{path}: the row {separator.join(long)[:60]!r} has more cells than the header")
        return None
    return _network([(row + [""] * width)[:width] for row in rows], str(path), decimal_comma=separator != ",")


def from_frame(frame: Any) -> Network:
    """A DataFrame. The names of a matrix's rows are in its index or its first column, or are those of its columns."""
    header, rows = list(map(str, frame.columns)), None
    if _ends(header) or frame.shape[1] - 1 <= len(frame) <= MAX_NODES:
        rows = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    numbered = list(map(str, frame.index)) == list(map(str, range(len(frame))))
    if rows is not None and not _ends(header) and len(header) == len(rows):
        names = header if numbered and set(map(str, frame.index)) != set(header) else map(str, frame.index)
        header, rows = ["", *header], [[name, *row] for name, row in zip(names, rows, strict=True)]
    if rows is None or not (network := _network([header, *rows], "the table")):
        raise StgraphError(
            f"a table of {frame.shape[0]:,} rows and {frame.shape[1]:,} columns is no plant; an adjacency table is "
            f"{FORMS}. Data comes after the plant"
        )
    return network


def from_array(array: Any) -> Network:
    """Its sensors are column1, column2 and so on, like those of data without a header."""
    if array.ndim != 2 or not array.shape[0] == array.shape[1] <= MAX_NODES:
        raise StgraphError(f"an adjacency matrix is square, with {MAX_NODES:,} rows at most, not {tuple(array.shape)}")
    names = unnamed(array.shape[0])
    return _matrix(names, names, (array.toarray() if hasattr(array, "toarray") else array).tolist(), "the matrix")


def unnamed(count: int) -> list[str]:
    return [f"column{n + 1}" for n in range(count)]


def _network(rows: Rows, where: str, decimal_comma: bool = False) -> Network | None:
    if not rows:
        return None
    header, *body = rows
    if ends := _ends(header):
        return _edge_list(header, body, ends, where, decimal_comma)
    if not 1 < len(header) <= MAX_NODES + 1:
        return None
    if len(body) == len(header) - 1 and isinstance(_number(header[0], decimal_comma), float):
        sources = targets = unnamed(len(rows))
    elif len(body) == len(header) and header[0] and not any(map(_is_text, (row[0] for row in body))):
        sources, targets, rows = header, header, body
    else:
        sources, targets, rows = [str(row[0]) for row in body], header[1:], [row[1:] for row in body]
        if not set(map(fold, sources)) & set(map(fold, targets)):
            return None
    return _matrix(sources, targets, rows, where, decimal_comma)


def _matrix(sources: list[str], targets: list[str], rows: Rows, where: str, decimal_comma: bool = False) -> Network:
    spelled = {fold(name): name for name in targets} | {name: name for name in targets}
    sources = [spelled.get(name) or spelled.get(fold(name), name) for name in sources]
    for names, others, kind, lacking in ((sources, targets, "row", "column"), (targets, sources, "column", "row")):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise StgraphError(f"{where} has two {kind}s for {twice[0]!r}")
        if odd := sorted(set(names) - set(others)):
            raise StgraphError(f"{where} has a {kind} but no {lacking} for {odd[0]!r}; it must be {FORMS}")
    edges = []
    for source, row in zip(sources, rows, strict=True):
        for target, cell in zip(targets, row, strict=True):
            if source != target and (weight := _number(cell, decimal_comma)) and weight == weight:
                if not (isinstance(weight, float) and 0 < weight < math.inf):
                    raise StgraphError(
                        f"{where} has {cell!r} from {source!r} to {target!r}; a weight is a number, 0 or more"
                    )
                edges.append((source, target, {"weight": weight}))
    check_size(len(edges), where)
    return Network(where, {name: {} for name in targets}, edges)


def _edge_list(header: list[str], rows: Rows, ends: tuple[str, str], where: str, decimal_comma: bool) -> Network:
    check_size(len(rows), where)
    keys, edges = [fold(name).replace(" ", "_") for name in header], []
    for key in keys:
        if key in (*ends, *EDGE_KEYS) and keys.count(key) > 1:
            raise StgraphError(f"{where} has two columns called {key!r}")
    if odd := misspelled(keys, ("lag", "weig", "delay")):
        raise StgraphError(f"{where} has the column {odd!r}; {nearest(odd, EDGE_KEYS)}")
    for row in rows:
        own = dict(zip(keys, row, strict=True))
        source, target = (str(own[end]) for end in ends)
        if not source or not target:
            raise StgraphError(f"{where} has an edge with one end, {source or target!r}; fill it in or remove the row")
        numbers = {key: _number(own[key], decimal_comma) for key in ("weight", "lag_seconds") if key in own}
        edges.append((source, target, own | numbers))
    return Network(where, {name: {} for edge in edges for name in edge[:2]}, edges)


def _ends(header: list[str]) -> tuple[str, str] | None:
    return next((ends for ends in ENDS if set(ends) <= set(map(fold, header))), None)


def _number(cell: Any, decimal_comma: bool = False) -> Any:
    """The cell as a float, if it is one."""
    with suppress(ValueError, TypeError):
        return float(cell.replace(",", ".") if decimal_comma else cell)
    return {"true": 1.0, "false": 0.0}.get(str(cell).lower(), cell)


def _is_text(cell: Any) -> bool:
    return cell != "" and not isinstance(_number(str(cell), decimal_comma=True), float)
