"""Long series made small enough for a page. `static/unpack.js` reads them."""

import zlib
from base64 import b64encode
from collections.abc import Iterable
from typing import Any

import numpy as np

from stgraph.arrays import Rows, Table

DIGITS, STEPS_IN_SPREAD, SAMPLED = 5, 200, 2000


def pack(values: np.ndarray, decimals: int = 0) -> dict[str, Any]:
    """Rounded to whole multiples of the last decimal, which as floats end in zero bytes and may still be NaN or huge.

    Bytes of like significance are put side by side before they are deflated, as in HDF5's shuffle filter.
    """
    whole = np.round(np.asarray(values, "<f8").ravel() * 10.0**decimals)
    shuffled = whole.view(np.uint8).reshape(-1, 8).T.tobytes()
    return {"decimals": decimals, "bytes": b64encode(zlib.compress(shuffled, 1)).decode()}


def pack_rising(values: np.ndarray) -> dict[str, Any]:
    """Whole numbers with regular steps, such as rows and times."""
    return pack(np.diff(values, prepend=0)) | {"summed": True}


def decimals_for(values: np.ndarray) -> int:
    """Enough for five digits of a usual value, and to follow a small wobble on a large level. Outliers have no say."""
    known = values[np.isfinite(values) & (values != 0)]
    if not len(known := known[:: 1 + len(known) // SAMPLED]):
        return 0
    finest = np.median(abs(known)) / 10 ** (DIGITS - 1)
    spread = np.subtract(*np.quantile(known, [0.9, 0.1])) / STEPS_IN_SPREAD
    return int(np.clip(-np.floor(np.log10(min(finest, spread or finest))), 0, 20))


def extreme_rows(columns: Iterable[Table], size: int) -> Rows:
    """In each stretch of `size` rows, those of each column's lowest and highest value; of an empty one, the first.

    This is min-max decimation: at the width of a screen the line looks the same, and no spike is lost.
    """
    found: list[Rows] = []
    for values in columns:
        stretches = np.append(values, np.full(-len(values) % size, np.nan)).reshape(-1, size)
        starts, missing = np.arange(len(stretches)) * size, np.isnan(stretches)
        ends = np.where(missing, np.inf, stretches).argmin(1), np.where(missing, -np.inf, stretches).argmax(1)
        wanted = ~missing.all(axis=1) if found else slice(None)
        found += [(starts + end)[wanted] for end in ends]
    return np.concatenate(found)
