"""Text files as grids: any common encoding and separator, read a few megabytes at a time."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from stgraph.data.sources.cells import encoding_of
from stgraph.data.sources.grids import HEAD_ROWS, Batch, Grid, Request, Sheet
from stgraph.data.sources.layout import kind_of
from stgraph.errors import StgraphError

HEAD_BYTES = 1 << 20
CHUNK_BYTES = 16 << 20
SPACE = " "


def open_text(path: Path, encoding: str | None) -> Grid:
    grid = Delimited(path, encoding)
    return Sheet(grid.name, list(map(list, zip(*grid.head, strict=True)))) if _runs_across(grid.head) else grid


class Delimited(Grid):
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.name, self.path = str(path), path
        with pa.input_stream(path) as stream:
            start = stream.read(HEAD_BYTES)
        if len(start) == HEAD_BYTES and b"\0" not in start:
            start = start[: _line_end(start)]
        self.encoding = encoding or _encoding(start)
        text = start.decode(self.encoding, "replace").removeprefix("\ufeff")
        if text.count("\0") > text.count("\n") + 1024 or re.search("[\1-\6]", text[:200]):
            raise StgraphError(f"{path} is not a table of text; save it as CSV, xlsx or Parquet")
        lines = list(islice(io.StringIO(text, newline=""), HEAD_ROWS))
        self.separator = _separator(lines)
        self.spaced = self.separator == SPACE
        reader = _rows(lines, self.separator)
        rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        self.head, self.lines_before = [row for row, _ in rows], [0, *(line for _, line in rows)]

    def batches(self, request: Request) -> Iterator[Batch]:
        for chunk in self._chunks(self.lines_before[request.start]):
            try:
                table = self._parse(self._tidy(chunk, request) if self.spaced else chunk, request)
            except pa.ArrowInvalid:
                table = self._parse(self._tidy(chunk, request), request)
            yield {place: table[str(place)].combine_chunks() for place in request.columns}

    def _chunks(self, skip: int) -> Iterator[memoryview]:
        """Whole lines, in UTF-8."""
        with pa.input_stream(self.path) as raw:
            recode = self.encoding not in ("utf_8", "utf-8")
            stream = pa.transcoding_input_stream(raw, self.encoding, "utf-8") if recode else raw
            rest = b""
            while block := stream.read(CHUNK_BYTES):
                begin = 0
                for line_end in islice(re.finditer(rb"\r\n?|\n", block), skip):
                    begin = line_end.end()
                skip, end = 0, _line_end(block) if len(block) == CHUNK_BYTES else len(block)
                if not end:
                    raise StgraphError(f"{self.name}: a line may hold {CHUNK_BYTES >> 20} MB at most")
                lines = memoryview(block)[begin:end]
                yield memoryview(rest + lines) if rest else lines
                rest = block[end:]
            if rest:
                yield memoryview(rest)

    def _tidy(self, chunk: memoryview, request: Request) -> memoryview:
        """Rewrite lines so that each has the table's width. Arrow refuses the ragged ones that people type."""
        tidy = io.StringIO()
        writer = csv.writer(tidy, delimiter=self.separator)
        lines = io.StringIO(str(chunk, "utf-8-sig", "surrogateescape").replace("\0", ""), newline="")
        for row in _rows(lines, self.separator):
            if not "".join(row).strip("\x1a \t`"):
                continue
            if any(row[request.width :]) or (self.spaced and len(row) < request.width):
                request.ragged += 1
            else:
                writer.writerow((row + [""] * request.width)[: request.width])
        return memoryview((tidy.getvalue() or "\n").encode("utf-8", "surrogateescape"))

    def _parse(self, chunk: memoryview, request: Request) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.py_buffer(chunk),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(request.width))), block_size=CHUNK_BYTES // 4 + 65536
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator),
            pyarrow.csv.ConvertOptions(
                include_columns=list(map(str, request.columns)),
                column_types={str(place): pa.binary() for place in request.text},
                decimal_point=request.decimal if request.decimal and request.decimal != self.separator else ".",
                null_values=[""],
                true_values=[],
                false_values=[],
            ),
        )


def _encoding(start: bytes) -> str:
    if b"\0" not in start[:200]:
        # The few names with accents would drown among the numbers.
        start = b" ".join(re.findall(rb"[^,;\t\r\n]*[\x80-\xff][^,;\t\r\n]*", start[: 1 << 16])[:200])
    return encoding_of(start) or "utf_8"


def _line_end(block: bytes) -> int:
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


def _rows(lines: "list[str] | io.StringIO", separator: str) -> "csv._reader":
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
