"""Charts as plain data. `kind` names the script in `static/` that draws one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stgraph.report.labels import distinct_labels
from stgraph.report.packing import pack

Chart = dict[str, Any]
LONGEST_LABEL, DECIMALS = 40, 4


def curve(name: str, x: ArrayLike, y: ArrayLike, band: Sequence[ArrayLike] = (), **style: object) -> Chart:
    """`band` is its lower and upper edge. `style` may give a `mode` of Plotly, a `tone`, a `width` and a `shape`."""
    return {"name": name, "x": _plain(x), "y": _plain(y), "band": list(map(_plain, band)), **style}


def curves(lines: Iterable[Chart], x_title: str, y_title: str, rows: Sequence[str] = (), **options: object) -> Chart:
    """`rows` names the heights 0, 1 and so on, downwards. `curves.js` lists the `options`."""
    titles = {"xTitle": x_title, "yTitle": y_title}
    return {"kind": "curves", "curves": list(lines), **titles, "rows": distinct_labels(rows, LONGEST_LABEL), **options}


def bars(values: pd.Series, title: str, tones: Sequence[str]) -> Chart:
    names = {"names": list(values.index), "labels": distinct_labels(values.index, LONGEST_LABEL)}
    return {"kind": "bars", **names, "values": _plain(values), "title": title, "tones": list(tones)}


def heatmap(table: pd.DataFrame, centre: float | None = None, reach: float | None = None) -> Chart:
    """One panel. Colour runs from 0 to `reach`, by default the largest value; with a `centre`, from blue to red."""
    values = table.to_numpy(float)
    reach = reach or float(np.nan_to_num(abs(values - (centre or 0))).max(initial=0)) or 1.0
    return {"values": pack(values, DECIMALS - min(0, int(np.log10(reach)))), "centre": centre, "reach": reach}


def heatmaps(
    like: pd.DataFrame, panels: Mapping[str, Chart], links: Sequence[str] = (), longest: int = LONGEST_LABEL
) -> Chart:
    """Panels side by side that zoom together, with the names and the axis titles of `like`. `links` are its rows'."""
    rows, columns = (
        {"title": axis.name or "", "names": list(map(str, axis)), "labels": distinct_labels(axis, longest)}
        for axis in like.axes
    )
    titled = [panel | {"title": title} for title, panel in panels.items()]
    return {"kind": "heatmaps", "rows": rows, "columns": columns, "panels": titled, "links": list(links)}


def _plain(values: ArrayLike) -> list:
    """JSON has no NaN, and no times."""
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return array.astype("datetime64[s]").astype(str).tolist()
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in array.tolist()]
