"""Paths and DataFrames to the grids that they hold."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stgraph.errors import StgraphError, nearest
from stgraph.files.paths import TEXT, is_table
from stgraph.formatting import naturally_sorted
from stgraph.io.frames import InMemory, as_frames
from stgraph.io.sources.delimited import open_text
from stgraph.io.sources.grids import Frame, Grid, Parquet, Sheet
from stgraph.plant.names import fold
from stgraph.plant.sources import DataSettings, Format

Source: TypeAlias = str | Path | InMemory
Data: TypeAlias = Source | Sequence[Source]

_SHOWN = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)


def open_grids(data: Data, settings: DataSettings) -> Iterator[tuple[Path | None, Format, list[Grid]]]:
    """Each file or DataFrame, with the settings that apply to it and its grids: one, or a workbook's sheets."""
    sources = as_frames(data if isinstance(data, list | tuple) else [data])
    seen: set[Path] = set()
    for number, source in enumerate(sources, 1):
        if isinstance(source, pd.DataFrame):
            yield None, settings, [Frame(f"DataFrame {number}" if len(sources) > 1 else "the DataFrame", source)]
            continue
        if not isinstance(source, str | PathLike):
            raise StgraphError(f"data is a path, a DataFrame, an array or a list of them, not {type(source).__name__}")
        for path in _files(Path(source).expanduser()):
            if path.resolve() not in seen:
                seen.add(path.resolve())
                for each in settings.formats(path):
                    with readable(str(path)):
                        grids = _grids(path, each)
                    if len(grids) == 1:
                        grids[0].title = re.sub(r"(?i)(\.(csv|tsv|txt|dat|tab))?\.\w+$", "", path.name)
                    yield path, each, grids


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turn what the decoding libraries raise into one line."""
    try:
        yield
    except (OSError, UnicodeError, csv.Error, CalamineError, pa.ArrowException) as error:
        hint = "; name its `encoding` under `data`" if isinstance(error, UnicodeError) else ""
        raise StgraphError(f"{name} cannot be read ({str(error).partition(chr(10))[0][:200]}){hint}") from None


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if is_table(file) and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        ]
    else:
        found = list(path.parent.glob(path.name)) if "*" in path.name else []
    if files := naturally_sorted(filter(Path.is_file, found)):
        return files
    if path.is_dir():
        raise StgraphError(f"{path} holds no CSV, text, Excel or Parquet file")
    beside = [file.name for file in path.parent.glob("*") if is_table(file)]
    raise StgraphError(f"there is no file or folder {path}" + (f"; {nearest(path.name, beside)}" if beside else ""))


def _grids(path: Path, settings: Format) -> list[Grid]:
    # Historians call tab-separated text .xls, so the first bytes decide, not the name.
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1" and path.suffix.lower() not in TEXT:
        return [Parquet(path)]
    if magic not in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        return [open_text(path, settings.encoding)]
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = {str(n): name for n, name in enumerate(book.sheet_names, 1)} | {
        fold(name): name for name in book.sheet_names
    }
    if unknown := [name for name in settings.sheet if fold(name) not in names]:
        raise StgraphError(f"{path} has no sheet {unknown[0]!r}; {nearest(unknown[0], book.sheet_names)}")
    shown = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == _SHOWN]
    return [
        Sheet(
            f"{path}, sheet {name!r}",
            book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            ),
            name,
        )
        for name in [names[fold(name)] for name in settings.sheet] or shown
    ]
