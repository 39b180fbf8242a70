"""Writing results: atomically, never over earlier ones unasked, and with text kept as text."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from stgraph.errors import StgraphError

if TYPE_CHECKING:
    import pandas as pd

LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # what file browsers leave behind
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
PACKED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
TEXT = tuple(f"{kind}{packed}" for kind in (".csv", ".tsv", ".txt", ".dat", ".tab") for packed in ("", *PACKED))


@dataclass(frozen=True, eq=False, kw_only=True)
class Sourced:
    """What was made from files remembers them, so that it is never saved over or among them."""

    sources: tuple[Path, ...] = ()


def is_table(path: Path) -> bool:
    """Whether a file of this name in a folder of data would be read."""
    return path.name.lower().endswith(WORKBOOKS + PARQUET + TEXT)


def compression_of(path: Path) -> str:
    """The codec for Arrow's streams, which by themselves know endings only in lower case."""
    return PACKED.get(path.suffix.lower(), "detect")


def beside(table: Path, name: str) -> Path:
    """`m.csv.gz` and `alarms` give `m.alarms.csv.gz`."""
    ending = "".join(table.suffixes[-2:]) if table.suffix.lower() in PACKED else table.suffix
    return table.with_name(f"{table.name.removesuffix(ending)}.{name}{ending}")


def check_free(path: Path, overwrite: bool, marker: str | None = None) -> None:
    """Refuse a path that holds something. With `overwrite`, a folder must hold `marker`, the sign that we wrote it."""
    if not path.exists() or (marker and path.is_dir() and not any(path.iterdir())):
        return
    if not (path.is_file() if marker is None else (path / marker).is_file()):
        raise StgraphError(f"{path} exists and is not an earlier result of this kind; choose another path")
    if not overwrite:
        raise StgraphError(f"{path} already exists; choose another path, or ask to overwrite it (--overwrite)")


def check_ours(folder: Path, overwrite: bool, names: Sequence[str], data: object = None) -> None:
    """Refuse a folder that is taken, lies among `data`, or holds more than `names`, whose first is the marker."""
    spare_inputs([folder / name for name in names], data)
    check_free(folder, overwrite, names[0])
    if others := sorted({path.name for path in folder.glob("*")} - {*names, *LITTER}):
        raise StgraphError(
            f"{folder} also holds {others[0]}, which overwriting would lose; move it or choose another path"
        )


def paths_in(data: object) -> tuple[Path, ...]:
    """The absolute paths behind one source or several. A source need not have any."""
    if isinstance(data, Sourced):
        return data.sources
    if isinstance(data, list | tuple):
        return tuple(path for each in data for path in paths_in(each))
    return (Path(data).expanduser().resolve(),) if isinstance(data, str | PathLike) else ()


def spare_inputs(outputs: Iterable[Path | None], inputs: object) -> None:
    """Refuse to write over a file that is being read, or to put a table where a folder or pattern would read it."""
    sources = paths_in(inputs)
    for out in filter(None, outputs):
        path = out.resolve()
        for source in sources:
            if path == source or (path.exists() and source.exists() and path.samefile(source)):
                raise StgraphError(f"{out} is an input itself; write to another path")
            matched = "*" in source.name and path.parent == source.parent and path.match(source.name)
            if matched or (source in path.parents and is_table(path)):
                raise StgraphError(f"{out} lies among the data in {source}, and would be read as data; write elsewhere")


def check_distinct(outputs: Iterable[Path | None]) -> None:
    """Refuse outputs of which one would replace another."""
    paths = [out.resolve() for out in filter(None, outputs)]
    if shared := [path for path in paths if paths.count(path) > 1]:
        raise StgraphError(f"two outputs would be written to {shared[0]}; give each its own path")


def check_table(path: Path, overwrite: bool) -> None:
    """Refuse a path that is taken, or whose ending promises what `write_table` does not write."""
    if path.suffix.lower() in (*WORKBOOKS, ".json", ".zip", ".xz"):
        raise StgraphError(f"{path}: tables are written as .csv or .parquet, not {path.suffix}")
    check_free(path, overwrite)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or folder; it takes the place of `path` once it is whole."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=f".{path.name}.", dir=path.parent))
    try:
        draft = staging / f"new{path.suffix}"
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(staging / "old")
        draft.replace(path)
    finally:
        shutil.rmtree(staging)


@contextmanager
def work_folder(out: str | Path | None) -> Iterator[Path | None]:
    """A hidden folder beside `out` for unfinished work. It stays if the block fails, for the next try to resume."""
    if out is None:
        yield None
        return
    path = Path(out).resolve()
    folder = path.with_name(f".{path.name}.unfinished")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def write_table(table: "pd.DataFrame | Iterable[pd.DataFrame]", path: Path) -> None:
    """Write Parquet or CSV, by the path's ending. In CSV, times are ISO 8601 and names cannot act as formulas.

    A table that is too large for memory may come as one or more pieces, with the same columns and types.
    Several are written at once, so they must not share a buffer.
    """
    import pandas as pd

    from stgraph.table_formats import write_csv, write_parquet

    pieces = iter([table] if isinstance(table, pd.DataFrame) else table)
    with atomic(path) as draft:
        if path.suffix.lower() in PARQUET:
            write_parquet(next(pieces), pieces, draft)
        else:
            separator = "\t" if ".tsv" in map(str.lower, path.suffixes) else ","
            write_csv(next(pieces), pieces, draft, separator, compression_of(path))
