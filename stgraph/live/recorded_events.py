"""The events in the live record: a line for each, which is revised for as long as it stands."""

import json
import math
from collections.abc import Sequence
from sqlite3 import Connection

from stgraph.live.reading import instant
from stgraph.monitor.detection import Condition
from stgraph.monitor.events import Event

REVISED = ("suspects", "kind", "priority", "standing", "directions", "sizes", "description")
LISTS = ("suspects", "directions", "sizes")  # in JSON


def record_events(db: Connection, events: Sequence[Event]) -> None:
    """`events` are all that stand or have just cleared.

    After a restart the monitor finds a standing event again, but sees it begin where its replay does. It is then known
    by its condition and suspects, and keeps its line.
    """
    query = "SELECT key, rowid, suspects FROM alarms WHERE standing = 1"
    lines = {key: (line, set(json.loads(suspects))) for key, line, suspects in db.execute(query)}
    for event in sorted(events, key=lambda event: (event.key not in lines, event.start)):
        columns = event.columns()
        alike = (key for key, (_, names) in lines.items() if _alike(key, event.key) and names & {*columns["suspects"]})
        if key := event.key if event.key in lines else next(alike, None):
            line = lines.pop(key)[0]
        else:
            start = instant(event.start), event.start.isoformat()
            line = db.execute("INSERT INTO alarms (at, began, last, suspects) VALUES (?, ?, '', '')", start).lastrowid
        columns["sizes"] = [size if math.isfinite(size) else None for size in columns["sizes"]]
        revised = [json.dumps(columns[name]) if name in LISTS else columns[name] for name in REVISED]
        db.execute(
            f"UPDATE alarms SET ({', '.join(REVISED)}, key, last, peak) = "
            f"({'?, ' * len(REVISED)}?, ?, max(coalesce(peak, 0), ?)) WHERE rowid = ?",
            (*revised, event.key, event.end.isoformat(), event.peak, line),
        )
    db.executemany("UPDATE alarms SET standing = 0 WHERE rowid = ?", ((line,) for line, _ in lines.values()))


def _alike(key: str, other: str) -> bool:
    """A deviation may have turned out to be a failed instrument."""
    conditions = {key.split()[0], other.split()[0]}
    return len(conditions) == 1 or conditions == {Condition.DEVIATES.name, Condition.FAILED.name}
