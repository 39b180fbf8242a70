"""Text files as grids: any common encoding and separator, read a few megabytes at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa
import pyarrow.csv

from stgraph.data.sources.cells import encoding_of, is_utf16
from stgraph.data.sources.grids import HEAD_ROWS, Batch, Grid, Request, Sheet
from stgraph.data.sources.layout import kind_of
from stgraph.errors import StgraphError
from stgraph.files import compression_of
from stgraph.threads import map_ahead

if TYPE_CHECKING:
    from _csv import Reader

HEAD_BYTES = 1 << 20
CHUNK_BYTES = 12 << 20
SPACE = " "


def open_text(path: Path, encoding: str | None) -> Grid:
    grid = Delimited(path, encoding)
    return Sheet(grid.name, list(map(list, zip(*grid.head, strict=True)))) if _runs_across(grid.head) else grid


class Delimited(Grid):
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.name, self.path = str(path), path
        with pa.input_stream(path, compression_of(path)) as stream:
            start = stream.read(HEAD_BYTES)
        if len(start) == HEAD_BYTES and not is_utf16(start):
            start = start[: _line_end(start)]
        self.encoding = encoding or _encoding(start)
        text = start.decode(self.encoding, "replace").removeprefix("\ufeff")
        if text.count("\0") > text.count("\n") + 1024 or re.search("[\1-\6]", text[:200]):
            raise StgraphError(f"{path} is not a table of text; save it as CSV, xlsx or Parquet")
        lines = list(islice(io.StringIO(text, newline=""), HEAD_ROWS))
        self.separator = _separator(lines)
        self.spaced = self.separator == SPACE
        reader = _rows(lines, self.separator)
        rows = [(list(map(str.strip, row)), reader.line_num) for row in reader]
        self.head, self.lines_before = [row for row, _ in rows], [0, *(line for _, line in rows)]

    def batches(self, request: Request) -> Iterator[Batch]:
        return map_ahead(lambda chunk: self._batch(chunk, request), self._chunks(self.lines_before[request.start]))

    def _batch(self, chunk: memoryview, request: Request) -> Batch:
        chunk = self._tidy(chunk, request) if self.spaced else chunk or memoryview(b"\n")
        with suppress(pa.ArrowInvalid):
            # Naming the types saves a quarter of the time, until some column turns out to hold text.
            if request.numbers:
                return self._parse(chunk, request, request.numbers)
        request.numbers = set()
        try:
            return self._parse(chunk, request, set())
        except pa.ArrowInvalid:
            return self._parse(self._tidy(chunk, request), request, set())

    def _chunks(self, skip: int) -> Iterator[memoryview]:
        """Whole lines, in UTF-8."""
        with pa.input_stream(self.path, compression_of(self.path)) as raw:
            recode = self.encoding not in ("utf_8", "utf-8")
            stream = pa.transcoding_input_stream(raw, self.encoding, "utf-8") if recode else raw
            rest = b""
            while True:
                block = bytearray(CHUNK_BYTES)
                block[: len(rest)] = rest
                size = len(rest) + stream.readinto(memoryview(block)[len(rest) :])
                del block[size:]
                begin = max((found.end() for found in islice(re.finditer(rb"\r\n?|\n", block), skip)), default=0)
                end = _line_end(block) if size == CHUNK_BYTES else size
                if size and not end:
                    raise StgraphError(f"{self.name}: a line may hold {CHUNK_BYTES >> 20} MB at most")
                if _has_open_quote(block, end, self.separator):
                    raise StgraphError(f'{self.name} has a cell that opens a quote (") and never closes it')
                yield memoryview(block)[begin:end]
                if size < CHUNK_BYTES:
                    return
                skip, rest = 0, bytes(block[end:])

    def _tidy(self, chunk: memoryview, request: Request) -> memoryview:
        """Rewrite lines so that each has the table's width. Arrow refuses the ragged ones that people type."""
        tidy = io.StringIO()
        writer = csv.writer(tidy, delimiter=self.separator)
        lines = io.StringIO(str(chunk, "utf-8-sig", "surrogateescape").replace("\0", ""), newline="")
        for row in _rows(lines, self.separator):
            if not "".join(row).strip("\x1a \t`"):
                continue
            if any(row[request.width :]) or (self.spaced and len(row) < request.width):
                request.ragged.append(self.separator.join(row)[:60])
            else:
                writer.writerow((row + [""] * request.width)[: request.width])
        return memoryview((tidy.getvalue() or "\n").encode("utf-8", "surrogateescape"))

    def _parse(self, chunk: memoryview, request: Request, numbers: set[int]) -> Batch:
        types = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(request.text, pa.binary())
        quote = b'"' in cast(bytes, chunk.obj) and '"'  # watching for quotes takes a tenth of the time
        table = pyarrow.csv.read_csv(
            pa.py_buffer(chunk),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(chunk) + 1, column_names=list(map(str, range(request.width)))
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=quote, ignore_empty_lines=request.width > 1),
            pyarrow.csv.ConvertOptions(
                include_columns=list(map(str, request.columns)),
                column_types={str(place): kind for place, kind in types.items()},
                decimal_point=request.decimal if request.decimal and request.decimal != self.separator else ".",
                null_values=[""],
                true_values=[],
                false_values=[],
            ),
        )
        columns = (each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns)
        return dict(zip(request.columns, columns, strict=True))


def _encoding(start: bytes) -> str:
    if not is_utf16(start):  # the few lines with accents would drown among the numbers
        start = b"\n".join([line for line in start.splitlines() if not line.isascii()][:50])
    return encoding_of(start)


def _has_open_quote(block: bytearray, end: int, separator: str) -> bool:
    """Such a cell would swallow every row after it."""
    last = block.rfind(b'"', 0, end)
    opens = last > 0 and block[last - 1] in f"{separator}\r\n".encode()
    return opens and block.count(b"\n", last, end) > 1 and bool(block.count(b'"', 0, end) % 2)


def _line_end(block: bytes | bytearray) -> int:
    """Where the last whole line ends, stepping back over line ends that lie inside a quoted cell."""
    mark = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(mark) + 1
    quoted = b'"' in block and block.count(b'"', 0, end) % 2
    for _ in range(50):
        if not quoted:
            return end or last
        earlier = block.rfind(mark, 0, max(end - 1, 0)) + 1
        quoted, end = quoted ^ block.count(b'"', earlier, end) % 2, earlier
    return last


def _rows(lines: Iterable[str], separator: str) -> "Reader":
    cleaned = (line.replace("\t", SPACE).strip() if separator == SPACE else line for line in lines)
    return csv.reader(cleaned, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """The separator that yields the most numbers and times. `csv.Sniffer` is misled by titles and decimal commas."""
    filled = [line for line in lines if line.strip(" \t\r\n,;|`")]
    body = filled[len(filled) // 2 :][:6]
    if len(filled) > 1 and "," not in filled[0] and all(re.fullmatch(r"-?\d+(,\d+)?\s*", line) for line in filled[1:]):
        return "\t"

    def score(separator: str) -> tuple[bool, bool, int]:
        rows = list(_rows(body, separator))
        kinds = [kind_of(cell.strip()) for row in rows for cell in row[:40] if cell.strip()]
        splits = sum(len(row) > 1 for row in rows) > len(rows) / 2
        if separator == SPACE:
            return splits and "number" in kinds, "text" not in kinds, 0
        return splits or separator in "".join(filled[:1]), "text" not in kinds, len(kinds) - kinds.count("text")

    return max(("\t", ";", "|", ",", SPACE), key=score)


def _runs_across(rows: list[list[str]]) -> bool:
    """Whether this is a short, wide block of bare numbers in which time runs along the rows."""
    if not 2 < len(rows) < min(HEAD_ROWS, len(rows[0]) // 2) or any(len(row) != len(rows[0]) for row in rows):
        return False
    try:
        block = np.array(rows, float)
    except ValueError:
        return False
    down, across = (np.median(np.abs(np.diff(block, axis=axis))) for axis in (0, 1))
    return bool(across < down / 20)
