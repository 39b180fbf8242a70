"""Trends from the live record, which stay quick over any range.

A long range is cut into slices, and each gives its lowest, its highest and its most corrected reading: min-max
decimation, which loses no spike. The record keeps those three for every block of rows, in the order of the sensors, so
that months of one sensor are read from a few pages.
"""

from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise
from sqlite3 import Connection
from typing import Any

import numpy as np

from stgraph.data.recording import Recording
from stgraph.io.alignment.rows import longest_gap
from stgraph.io.times import microseconds, to_index
from stgraph.live.database import SET_ASIDE, Database
from stgraph.live.reading import Quality, status_name
from stgraph.monitor.reasons import REASON_TEXTS
from stgraph.monitor.rows import Status
from stgraph.plant.plant import Plant


@dataclass(frozen=True)
class TrendSettings:
    block: int = 32  # rows; the extremes add 6% to the cells
    most_rows: int = 8192  # that are read one by one; beyond them a block is a few pixels wide
    slices: int = 1000  # about a chart's width


SETTINGS = TrendSettings()
CELL = "sensor, at, raw, quality, value, status, reason, old"
MEASURED = f"iif(status = {Status.MISSING} OR quality IN ({Quality.BAD}, {Quality.STALE}) OR old, NULL, value)"
CORRECTION = f"iif(status = {Status.CORRECTED}, coalesce(abs(raw - value), 0), NULL)"


def _extremes(cells: str, group: str) -> str:
    """SQLite takes a group's other columns from the row that has its minimum or maximum."""
    return f"""
        WITH given AS MATERIALIZED ({cells})
        SELECT {CELL} FROM (SELECT *, min({MEASURED}) FROM given GROUP BY {group}) UNION
        SELECT {CELL} FROM (SELECT *, max({MEASURED}) FROM given GROUP BY {group}) UNION
        SELECT {CELL} FROM (SELECT *, max({CORRECTION}) FROM given WHERE {CORRECTION} NOTNULL GROUP BY {group})"""


class Trends:
    """Times are the record's `at`. `ids` has the record's number for each sensor."""

    def __init__(self, db: Database, plant: Plant, ids: list[int]) -> None:
        self.db, self.plant, self.ids = db, plant, dict(zip(plant.sensors, ids, strict=True))
        step = microseconds(plant.step)
        # Months, and days on which the clocks change, are longer than a step.
        self.gap = longest_gap(plant, step) if plant.file.step == "event" else 1.5 * step

    def summarise(self, db: Connection, at: int) -> None:
        """Call it with each new row. It adds at most one block, so an older record catches up as the service runs."""
        summarised = _summarised(db)
        if summarised >= at:  # the clock was put back
            (first,) = db.execute("SELECT min(first) FROM blocks WHERE last >= ?", (at,)).fetchone()
            db.execute("DELETE FROM blocks WHERE first >= ?", (first,))
            db.execute("DELETE FROM extremes WHERE sensor IN (SELECT id FROM sensors) AND at >= ?", (first,))
            return
        query = "SELECT at, starts_run FROM rows WHERE at > ? AND at <= ? ORDER BY at LIMIT ?"
        rows = db.execute(query, (summarised, at, SETTINGS.block + 1)).fetchall()
        for count, ((last, _), (later, starts_run)) in enumerate(pairwise(rows), 1):
            if starts_run or later - last > self.gap or count == SETTINGS.block:
                first, opens = rows[0]
                db.execute("INSERT INTO blocks VALUES (?, ?, ?)", (first, last, opens))
                cells = f"SELECT {CELL} FROM cells WHERE at BETWEEN ? AND ?"
                db.execute(f"INSERT INTO extremes {_extremes(cells, 'sensor')}", (first, last))
                return

    def read(self, sensors: list[str], since: int, until: int, zone: tzinfo | None) -> dict[str, Any]:
        with self.db.snapshot() as db:
            asked = _plan(db, max(since, SET_ASIDE), until)
            breaks = self._breaks(db, asked)
            series = {sensor: self._series(db, sensor, asked, breaks[:, 1], zone) for sensor in sensors}
        gaps = breaks[breaks[:, 1] - breaks[:, 0] > self.gap]
        return {"sensors": series, "breaks": [_texts(gap, zone) for gap in gaps]}

    def recording(self, sensors: list[str], rows: int, until: int, zone: tzinfo | None) -> Recording:
        """The last rows, with only these sensors read."""
        last = "SELECT at, starts_run FROM rows WHERE at BETWEEN ? AND ? ORDER BY at DESC LIMIT ?"
        cells = f"""
            SELECT {MEASURED} FROM rows LEFT JOIN cells ON cells.at = rows.at AND sensor = ?
            WHERE rows.at BETWEEN ? AND ? ORDER BY rows.at"""
        with self.db.snapshot() as db:
            at, starts_run = np.array(db.execute(last, (SET_ASIDE, until, rows)).fetchall()[::-1], np.int64).T.copy()
            values = np.full((len(at), len(self.ids)), np.nan)
            for sensor, column in zip(sensors, self.plant.indices(sensors), strict=True):
                values[:, column] = [value for (value,) in db.execute(cells, (self.ids[sensor], int(at[0]), until))]
        run = np.cumsum((starts_run > 0) | (np.diff(at, prepend=at[0]) > self.gap))
        return Recording(self.plant, to_index(at, zone), run, values, np.zeros(values.shape, np.int32), values)

    def _breaks(self, db: Connection, asked: dict[str, int]) -> np.ndarray:
        """The times of the rows on either side of each. The range may begin in one."""
        query = f"""
            WITH before AS (SELECT max(at) AS at FROM rows WHERE at >= {SET_ASIDE} AND at < :since)
            SELECT at, at, 0 FROM before WHERE at NOTNULL AND :border < :since UNION ALL
            SELECT first, last, starts_run FROM blocks WHERE last >= :since AND first <= :border AND :border >= :since
            UNION ALL SELECT at, at, starts_run FROM rows WHERE at > :border AND at <= :until ORDER BY 1"""
        first, last, starts_run = np.array(db.execute(query, asked).fetchall(), np.int64).reshape(-1, 3).T
        broken = (starts_run[1:] > 0) | (first[1:] - last[:-1] > self.gap)
        return np.column_stack([last[:-1], first[1:]])[broken]

    def _series(
        self, db: Connection, sensor: str, asked: dict[str, int], runs: np.ndarray, zone: tzinfo | None
    ) -> dict[str, list]:
        cells = f"""
            SELECT {CELL} FROM extremes WHERE sensor = :sensor AND at BETWEEN :since AND :border UNION ALL
            SELECT {CELL} FROM rows CROSS JOIN cells USING (at) WHERE sensor = :sensor AND at > :border AND at <= :until
        """
        query = f"{_extremes(cells, '(at - :since) / :width')} ORDER BY at"
        found = db.execute(query, asked | {"sensor": self.ids[sensor]}).fetchall()
        _, at, raw, quality, value, status, reason, old = zip(*found, strict=True) if found else [()] * 8
        return {
            "times": _texts(np.array(at, np.int64), zone),
            "run": np.searchsorted(runs, at, "right").tolist(),
            "raw": list(raw),
            "value": list(value),
            "status": list(map(status_name, quality, status, old)),
            "reason": [REASON_TEXTS[each] or None for each in reason],
        }


def _summarised(db: Connection) -> int:
    """The time of the last row that lies in a block."""
    return (db.execute("SELECT last FROM blocks ORDER BY first DESC LIMIT 1").fetchone() or [SET_ASIDE - 1])[0]


def _plan(db: Connection, since: int, until: int) -> dict[str, int]:
    """The range, the `width` of a slice, and the `border` up to which it is read from the blocks."""
    count = "SELECT count(*), min(at) FROM (SELECT at FROM rows WHERE at BETWEEN ? AND ? ORDER BY at LIMIT ?)"
    rows, first = db.execute(count, (since, until, SETTINGS.most_rows + 1)).fetchone()
    if rows:
        since, until = first, db.execute("SELECT max(at) FROM rows WHERE at <= ?", (until,)).fetchone()[0]
    border = max(since - 1, min(until, _summarised(db))) if rows > SETTINGS.most_rows else since - 1
    width = (until - since) // SETTINGS.slices + 1 if rows > 2 * SETTINGS.slices else 1
    return {"since": since, "until": until, "border": border, "width": width}


def _texts(times: np.ndarray, zone: tzinfo | None) -> list[str]:
    return [time.isoformat() for time in to_index(times, zone).to_pydatetime()]
