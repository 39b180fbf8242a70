"""Arrays, Arrow tables and Polars frames as DataFrames, which is what the readers take."""

import re
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from stgraph.errors import StgraphError, some
from stgraph.plant.adjacency_table import unnamed
from stgraph.plant.binding import LONGEST_STEP, bind
from stgraph.plant.description import PlantFile
from stgraph.plant.plant import Plant


class ArrowStream(Protocol):
    """Arrow's interface for tables, which Polars, DuckDB and others have too."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


InMemory: TypeAlias = pd.DataFrame | ArrowStream | np.ndarray


def as_frames(data: Any, columns: PlantFile | Plant | list[str] | None = None) -> Any:
    """One source or a list of them; paths stay as they are. `columns` says what those of a bare array are."""
    if isinstance(data, list | tuple):
        return [_as_frame(source, columns) for source in data]
    return _as_frame(data, columns)


def _as_frame(source: Any, columns: PlantFile | Plant | list[str] | None) -> Any:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame()
    if type(source).__name__ == "LazyFrame":
        source = source.collect()
    if hasattr(source, "__arrow_c_stream__"):
        try:
            return pa.table(source).to_pandas(date_as_object=False)
        except pa.ArrowException as error:
            raise StgraphError(f"this {type(source).__name__} is no table of named columns ({error})") from None
    if hasattr(source, "detach"):  # a tensor
        source = source.detach().cpu().double().numpy()
    if not isinstance(source, np.ndarray):
        return source
    if source.dtype.names and source.ndim == 1:
        return pd.DataFrame(source)
    if source.ndim not in (1, 2):
        raise StgraphError(f"an array of data has a row for each step and a column for each sensor, not {source.shape}")
    table = source[:, None] if source.ndim == 1 else source
    return pd.DataFrame(table, columns=_names(table.shape, columns))


def _names(shape: tuple[int, ...], columns: PlantFile | Plant | list[str] | None) -> list[str]:
    """A sensor that is named by its place, as 0 or column1, is in that place. Others are in the plant's order."""
    width = shape[1]
    if columns is None:
        return unnamed(width)
    names = columns if isinstance(columns, list) else columns.tags if isinstance(columns, Plant) else _listed(columns)
    if not isinstance(columns, list):
        if all(re.fullmatch(r"column\d+|(column)?\*", name) for name in names):
            return unnamed(width)
        if set(names) <= set(numbers := list(map(str, range(width)))):
            return numbers
        if isinstance(columns, PlantFile) and any("*" in name for name in names):
            raise StgraphError("an array has no names for the plant's patterns to match; pass a DataFrame")
    if len(names) != width:
        raise StgraphError(
            f"the array has shape {shape}, and needs a row for each step and {len(names)} columns, in this order: "
            f"{some(names)}. To give times or names, pass a DataFrame"
        )
    return names


def _listed(file: PlantFile) -> list[str]:
    listed = [name for names in file.stages.values() for name in names]
    return listed if any("*" in name for name in listed) else bind(file, listed, LONGEST_STEP).tags
