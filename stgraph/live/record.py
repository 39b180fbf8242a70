"""The live record: one SQLite file, in which a row and all that was worked out from it are one transaction."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from stgraph.data.recording import Table
from stgraph.data.windows import steps_ahead
from stgraph.errors import StgraphError
from stgraph.live.pipeline import Step
from stgraph.live.reading import QUALITY_NAMES, Late, Reading, instant
from stgraph.monitor.rows import STATUS_NAMES
from stgraph.plant.fields import spelled
from stgraph.plant.plant import Plant
from stgraph.training.regimes import NAMES as REGIMES

FORMAT = 1
APPLICATION = int.from_bytes(b"STGR")
SCHEMA = Path(__file__).with_name("templates") / "record.sql"


class Record:
    """Use it in a `with` block. One service writes it at a time; anyone may read it meanwhile."""

    def __init__(self, path: Path, plant: Plant, kind: str, source: str) -> None:
        self.path, self.plant, self.source = path, plant, source
        self.steps = steps_ahead(plant)
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(f"{path.resolve()}.lock", timeout=0))
                self.db = stack.enter_context(closing(sqlite3.connect(path)))
                self._open({"plant": plant.name, "step": spelled(plant.file.step), "source": kind})
            except Timeout:
                raise StgraphError(f"another service is writing {path}; stop it, or choose another --record") from None
            except sqlite3.DatabaseError as error:
                raise StgraphError(f"{path} cannot be opened as a live record ({error})") from None
            self._held = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    def _open(self, about: dict[str, str]) -> None:
        db = self.db
        if not self._one("SELECT count(*) FROM sqlite_master"):
            marks = f"PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT};"
            db.executescript(f"BEGIN; {marks} {SCHEMA.read_text()} COMMIT;")
        if self._one("PRAGMA application_id") != APPLICATION:
            raise StgraphError(f"{self.path} is some other database; choose another --record")
        if (found := self._one("PRAGMA user_version")) > FORMAT:
            raise StgraphError(f"{self.path} has format {found}; upgrade stgraph to open it")
        for key, value in db.execute("SELECT key, value FROM about WHERE EXISTS (SELECT 1 FROM rows)").fetchall():
            if about[key] != value:
                raise StgraphError(f"{self.path} has the {key} {value!r}, not {about[key]!r}; choose another --record")
        # Both survive a kill. A plant's rows must also survive a power cut, since they cannot be read again.
        durability = "FULL" if about["source"] == "plant" else "NORMAL"
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {durability};")
        with db:
            db.executemany("REPLACE INTO about VALUES (?, ?)", about.items())
            units = ((name, self.plant.details[name].unit) for name in self.plant.sensors)
            db.executemany("INSERT OR IGNORE INTO sensors (name, unit) VALUES (?, ?)", units)
            db.executemany("INSERT OR IGNORE INTO qualities VALUES (?, ?)", enumerate(QUALITY_NAMES))
            db.executemany("INSERT OR IGNORE INTO statuses VALUES (?, ?)", enumerate(STATUS_NAMES))
            db.execute("UPDATE advice SET state = 'expired', note = 'the service stopped' WHERE state = 'pending'")
            db.execute("UPDATE advice SET state = 'unknown', note = 'the service stopped' WHERE state = 'writing'")
        # A retrained model may have other sensors, so they go by name.
        known = dict(db.execute("SELECT name, id FROM sensors"))
        self.ids = [known[sensor] for sensor in self.plant.sensors]
        self.target_ids = np.array([known[target] for target in self.plant.targets])

    def _one(self, query: str, *values: object) -> Any:
        return (self.db.execute(query, values).fetchone() or [None])[0]

    def _all(self, query: str, *values: object) -> list[dict[str, Any]]:
        cursor = self.db.execute(query, values)
        return [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]

    @property
    def newest(self) -> int | None:
        return self._one("SELECT max(at) FROM rows")

    def add(self, step: Step) -> None:
        reading, found, at = step.reading, step.assessment, step.reading.time
        regime = None if step.regime is None else REGIMES[step.regime.argmax()]
        anomaly = step.classes and max(step.classes, key=step.classes.__getitem__)
        flags = map(bool, (reading.starts_run, found.alarm, found.failure))
        row = (at, step.time.isoformat(), self.source, *flags, float(found.score), regime, anomaly, step.refusal)
        columns = (reading.raw, reading.quality, found.value, found.status)
        with self.db as db:
            db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            cells = zip(repeat(at), self.ids, *(column.tolist() for column in columns))
            db.executemany("INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?)", cells)
            late = ((at, self.ids[column], sampled, value) for column, sampled, value in reading.late)
            db.executemany("INSERT INTO late VALUES (?, ?, ?, ?)", late)
            if step.forecast is not None and step.radius is not None:
                asked = self.steps.T >= 0
                parts = (
                    self.target_ids[asked.nonzero()[0]],
                    *(t.T[asked] for t in (self.steps, step.forecast, step.radius)),
                )
                db.executemany(
                    "INSERT INTO outlooks VALUES (?, ?, ?, ?, ?)", zip(repeat(at), *(p.tolist() for p in parts))
                )
            if found.event is not None and found.alarm:
                db.execute(
                    "INSERT INTO alarms VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                    "SET last = excluded.last, peak = max(peak, excluded.peak), suspects = excluded.suspects",
                    (
                        instant(found.event),
                        found.event.isoformat(),
                        row[1],
                        float(found.score),
                        json.dumps(found.suspects),
                    ),
                )

    def recent(self, rows: int) -> Iterator[tuple[Reading, Table | None]]:
        """The last rows as their source gave them, each with its forecast."""
        column = {sensor: place for place, sensor in enumerate(self.ids)}
        outputs = {(self.target_ids[target], step): (at, target) for (at, target), step in np.ndenumerate(self.steps)}
        last = self.db.execute("SELECT at, starts_run FROM rows ORDER BY at DESC LIMIT ?", (rows,)).fetchall()
        for at, starts_run in reversed(last):
            blank, forecast = Reading.blank(at, len(column)), np.full(self.steps.shape, np.nan)
            for sensor, raw, quality in self.db.execute("SELECT sensor, raw, quality FROM cells WHERE at = ?", (at,)):
                if sensor in column:
                    blank.raw[column[sensor]], blank.quality[column[sensor]] = raw, quality
            for sensor, step, value in self.db.execute(
                "SELECT sensor, step, forecast FROM outlooks WHERE at = ?", (at,)
            ):
                if place := outputs.get((sensor, step)):
                    forecast[place] = value
            late = [
                Late(column[sensor], sampled, value)
                for sensor, sampled, value in self.db.execute(
                    "SELECT sensor, sampled, value FROM late WHERE at = ?", (at,)
                )
                if sensor in column and self.plant.sensors[column[sensor]] in self.plant.late
            ]
            reading = Reading(at, blank.raw, blank.quality, bool(starts_run), late)
            yield reading, forecast if np.isfinite(forecast).any() else None

    def trend(self, sensors: Sequence[str], rows: int, until: datetime | None) -> dict[str, Any]:
        end = self.newest if until is None else instant(until)
        last = self.db.execute(
            "SELECT at, time FROM rows WHERE at <= ? ORDER BY at DESC LIMIT ?", (end, rows)
        ).fetchall()[::-1]
        query = (
            "SELECT value, statuses.name FROM rows LEFT JOIN cells ON cells.at = rows.at AND sensor = ? "
            "LEFT JOIN statuses ON statuses.id = status WHERE rows.at BETWEEN ? AND ? ORDER BY rows.at"
        )
        series = {}
        for sensor in sensors:
            found = self.db.execute(
                query, (self.ids[self.plant.position[sensor]], last[0][0] if last else None, end)
            ).fetchall()
            series[sensor] = {"value": [value for value, _ in found], "status": [status for _, status in found]}
        return {"times": [time for _, time in last], "sensors": series}

    def alarms(self, most: int) -> list[dict[str, Any]]:
        found = self._all("SELECT began, last, peak, suspects FROM alarms ORDER BY at DESC LIMIT ?", most)
        return [alarm | {"suspects": json.loads(alarm["suspects"])} for alarm in found]

    def offer(self, key: str, step: Step, present: dict[str, float], setpoints: dict[str, float]) -> None:
        values = (key, step.reading.time, step.time.isoformat(), json.dumps(present), json.dumps(setpoints))
        with self.db as db:
            db.execute("INSERT INTO advice VALUES (?, ?, ?, ?, ?, 'pending', NULL, NULL, NULL)", values)

    def settle(self, key: str, state: str, note: str | None, client: str | None) -> None:
        with self.db as db:
            db.execute(
                "UPDATE advice SET state = ?, note = ?, settled = ?, client = coalesce(?, client) WHERE id = ?",
                (state, note, datetime.now(UTC).isoformat(), client, key),
            )

    def decisions(self, most: int) -> list[dict[str, Any]]:
        """The last advice that an operator answered."""
        query = "SELECT time, setpoints, state, note FROM advice WHERE client IS NOT NULL ORDER BY at DESC LIMIT ?"
        return [each | {"setpoints": json.loads(each["setpoints"])} for each in self._all(query, most)]
