"""DataFrames to CSV and Parquet, a piece at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from stgraph.errors import StgraphError
from stgraph.threads import map_ahead

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
DIGITS = 10
MOST_DISTINCT = 2**16
CHUNK_CELLS = 2_000_000
_POWERS = np.array([float(10**power) for power in range(300)])

Column: TypeAlias = np.ndarray | pa.Array


def write_parquet(first: pd.DataFrame, rest: Iterable[pd.DataFrame], path: Path) -> None:
    import pyarrow.parquet as pq

    if len(twice := first.columns[first.columns.duplicated()]):
        raise StgraphError(f"Parquet cannot hold two columns called {twice[0]!r}; write a .csv instead")
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    to_arrow = partial(pa.Table.from_pandas, schema=schema, preserve_index=False, nthreads=1)
    # Statistics take a third of the time, and only those of times let a reader skip rows.
    times = [each.name for each in schema if pa.types.is_timestamp(each.type)]
    # Another third goes on dictionaries for numbers that seldom repeat, which the writer gives up only after a while.
    sample = first.head(2 * MOST_DISTINCT).rename(columns=str)
    repeating = [
        name for name, column in sample.items() if column.dtype.kind != "f" or column.nunique() < MOST_DISTINCT
    ]
    with pq.ParquetWriter(path, schema, write_statistics=times, use_dictionary=repeating) as writer:
        for piece in map_ahead(to_arrow, (piece.rename(columns=str) for piece in chain([first], rest))):
            writer.write_table(piece)


def write_csv(first: pd.DataFrame, rest: Iterable[pd.DataFrame], path: Path, separator: str, compression: str) -> None:
    header = io.StringIO()
    csv.writer(header, delimiter=separator).writerow(map(_as_text, first.columns))
    chunks = (chunk for piece in chain([first], rest) for chunk in _chunks(piece))
    with pa.output_stream(path, compression) as file:
        file.write(f"{header.getvalue()[:-2]}\n".encode())
        for lines in map_ahead(partial(_lines, separator), chunks):
            file.write(lines)


def _chunks(table: pd.DataFrame) -> Iterator[tuple[list[Column], bool]]:
    """The columns of a few rows at a time, and whether their text needs quotes."""
    columns = [_cells(column) for _, column in table.items()]
    texts = (text for each in columns if isinstance(each, pa.DictionaryArray) for text in each.dictionary.to_pylist())
    quoted = bool(re.search(r'[",\t\r\n]', "".join(texts)))
    size = max(1, CHUNK_CELLS // max(1, len(columns)))
    for start in range(0, len(table), size):
        yield [column[start : start + size] for column in columns], quoted


def _cells(column: pd.Series) -> Column:
    if column.dtype == np.float64:
        return column.to_numpy()
    if column.dtype.kind in "iuf":
        return pa.array(column)
    codes, distinct = pd.factorize(column)
    texts = _iso_times(distinct) if isinstance(distinct, pd.DatetimeIndex) else list(map(_as_text, distinct))
    return pa.DictionaryArray.from_arrays(codes, pa.array(texts, pa.string()), mask=codes < 0)


def _lines(separator: str, chunk: tuple[list[Column], bool]) -> pa.Buffer:
    columns, quoted = chunk
    arrays = [pa.array(_rounded(each), from_pandas=True) if isinstance(each, np.ndarray) else each for each in columns]
    # Arrow quotes either every text or none.
    style = "needed" if quoted else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=style)
    lines = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(arrays, [""] * len(arrays)), lines, options)
    return lines.getvalue()


def _rounded(values: np.ndarray) -> np.ndarray:
    """To DIGITS significant digits, or to whole numbers where those have more."""
    with np.errstate(divide="ignore", invalid="ignore"):
        decimals = (DIGITS - 1 - np.floor(np.log10(abs(values)))).astype(int)
    scale = _POWERS.take(decimals, mode="clip")
    return np.rint(values * scale) / scale


def _as_text(cell: object) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else str(cell)


def _iso_times(times: pd.DatetimeIndex) -> list[str]:
    wall = times.tz_localize(None).to_numpy()
    _, first, offset = np.unique(wall.view(np.int64) - times.asi8, return_index=True, return_inverse=True)
    offsets = np.array([time.isoformat(timespec="seconds")[19:] for time in times[first]], str)
    return (np.datetime_as_string(wall, "us" if times.microsecond.any() else "s") + offsets[offset]).tolist()
