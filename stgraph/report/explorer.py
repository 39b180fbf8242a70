"""The part of a page in which the reader chooses any sensor and any time, as `static/explorer.js` shows it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from stgraph.arrays import Rows, Table
from stgraph.plant.plant import Plant
from stgraph.report.packing import decimals_for, extreme_rows, pack, pack_rising
from stgraph.report.tables import link

Json = dict[str, Any]
Period = tuple[int, int]  # its first and last row


@dataclass(frozen=True)
class ExplorerSettings:
    values: int = 2_600_000  # in a page: some 20 MB, which can still be mailed
    fewest_rows: int = 1_600  # of a series, however many there are: enough for the width of a screen
    margin: int = 60  # rows on either side of a close-up


EXPLORER = ExplorerSettings()


@dataclass(frozen=True, eq=False)
class Line:
    name: str
    kind: str  # one of those in `trend.js`
    values: Table  # one for each row
    tone: str | None = None
    notes: tuple[np.ndarray, Sequence[str]] | None = None  # each row's code, and the codes' texts


@dataclass(frozen=True, eq=False)
class Trend:
    """One chart. Where rows must be left out, those around the `close_ups` stay, the first above all."""

    title: str
    unit: str
    lines: list[Line]
    band: tuple[str, Table, Table] | None = None
    close_ups: Sequence[Period] = ()
    overview: "Trend | None" = None  # in place of the explorer's
    options: Json = field(default_factory=dict)  # for `Trend.draw`

    def packed(self, most: int) -> Json:
        """With about `most` rows, and up to as many for the close-ups."""
        rows, size = self._rows(most)
        lines = [line for line in self.lines if line is self.lines[0] or np.isfinite(line.values[rows]).any()]
        decimals = decimals_for(np.concatenate([line.values[rows] for line in lines]))
        content: Json = {"title": self.title, "unit": self.unit, "thinned": size, "rows": pack_rising(rows)}
        content["lines"] = [
            {"name": line.name, "kind": line.kind, "tone": line.tone, "values": pack(line.values[rows], decimals)}
            | ({"codes": pack(line.notes[0][rows]), "texts": line.notes[1]} if line.notes else {})
            for line in lines
        ]
        if self.band:
            name, lower, upper = self.band
            content["band"] = {"name": name, "lower": pack(lower[rows], decimals), "upper": pack(upper[rows], decimals)}
        return content | self.options | {"overview": self.overview and self.overview.packed(EXPLORER.fewest_rows)}

    def _rows(self, most: int) -> tuple[Rows, int]:
        """The rows that are kept, and the length of the stretches of which only the extremes are; 0 if all are."""
        columns = [line.values for line in self.lines if line.kind != "reference"]
        if (length := len(columns[0])) <= 2 * most:
            return np.arange(length), 0
        starts = np.arange(0, length, 2 * length // most)  # each column gives two rows of a stretch that it is in
        filled = max(1, sum(np.logical_or.reduceat(np.isfinite(each), starts).mean() for each in columns))
        kept, spare, size = np.zeros(length, bool), most, int(np.ceil(2 * filled * length / most))
        kept[extreme_rows(columns, size)] = True
        for row in (row for period in self.close_ups for row in period):  # the middle of a long one matters least
            close = kept[max(0, row - 2 * EXPLORER.margin) : row + 2 * EXPLORER.margin + 1][:spare]
            close[:], spare = True, spare - int(np.count_nonzero(~close))
        return np.flatnonzero(kept), size


@dataclass(frozen=True, eq=False)
class Spans:
    """Shaded periods. A click on one in the overview opens its link; where several lie near, the first one's."""

    name: str
    tone: str
    periods: Sequence[Period]
    links: Sequence[str] = ()
    lane: int | None = None  # a strip at the top, in place of the whole height


@dataclass(frozen=True, eq=False)
class Explorer:
    id: str
    plant: Plant
    times: pd.DatetimeIndex
    names: list[str]  # of the series that the reader chooses from
    series: Iterable[Trend]  # which are made one at a time, as the page is written
    columns: float = 1  # that one has on average, with a value in most rows
    pinned: Sequence[Trend] = ()  # shown whatever is chosen
    overview: Trend | None = None  # always shown whole
    spans: Sequence[Spans] = ()
    parts: Mapping[str, slice] = field(default_factory=dict)  # rows with a clock of their own, such as a machine's
    part_name: str = "Machine"
    start: str = ""  # the link that it opens at
    stride: int = 1  # the steps from one row to the next

    def description(self) -> Json:
        clock = self.times.tz_localize(None).as_unit("ms").to_numpy().view(np.int64)
        parts = self.parts or {"": slice(0, len(clock))}
        return {
            "time": pack_rising(clock),
            "gap": 1000 * (self.plant.max_gap + self.stride) * self.plant.step.total_seconds(),
            "parts": [{"name": name, "start": rows.start, "stop": rows.stop} for name, rows in parts.items()],
            "pinned": [each.packed(self._most_rows) for each in self.pinned],
            "overview": self.overview and self.overview.packed(EXPLORER.fewest_rows * len(parts)),
            "spans": [vars(each) | {"periods": np.asarray(each.periods).tolist()} for each in self.spans],
            "margin": EXPLORER.margin,
            "start": self.start,
        }

    def packed(self) -> Iterator[Json]:
        return (each.packed(self._most_rows) for each in self.series)

    @property
    def _most_rows(self) -> int:
        return max(EXPLORER.fewest_rows, int(EXPLORER.values / self.columns) // (len(self.names) + len(self.pinned)))


def view(explorer: str, series: Iterable[int], period: Sequence[int] | None = None, part: int | None = None) -> str:
    """A link to these series, close up on a period or else whole. Without any, those that are shown stay."""
    rows = {"first": int(period[0]), "last": int(period[1])} if period else {}
    rows |= {} if part is None else {"part": part}
    return link(explorer, series=list(series), **rows)


def states_of(plant: Plant, sensor: str) -> Json:
    """The `options` by which a mode or a grade is shown by its name."""
    return {"states": list(plant.categories[sensor].items())} if sensor in plant.categories else {}


def periods_of(flags: np.ndarray, parts: Iterable[slice]) -> list[Period]:
    """The stretches in which `flags` holds, each within one of the `parts`, if there are any."""
    periods = []
    for rows in list(parts) or [slice(0, None)]:
        edges = rows.start + np.flatnonzero(np.diff(flags[rows].astype(np.int8), prepend=0, append=0))
        periods += [(first, stop - 1) for first, stop in edges.reshape(-1, 2).tolist()]
    return periods


def parts_of(names: Iterable[str]) -> dict[str, slice]:
    """The rows of each name, given one for each row, with like ones together."""
    places = pd.Series(range(len(labels := pd.Index(names)))).groupby(labels, sort=False, observed=True)
    return {str(name): slice(int(rows.iloc[0]), int(rows.iloc[-1]) + 1) for name, rows in places}
