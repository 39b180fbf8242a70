"""The log of a read: what was taken, masked, dropped and ignored, and why."""

from collections import Counter
from dataclasses import dataclass, field, replace

import pandas as pd

from stgraph.progress import log


@dataclass(frozen=True, eq=False)
class Masked:
    """Samples of one sensor that became missing for one reason: `counts[i]` of them in the step ending `times[i]`."""

    sensor: str
    reason: str  # such as status text, bad quality, sentinel or outside valid
    times: pd.DatetimeIndex
    counts: list[int]
    example: str = ""
    machine: str | None = None


@dataclass(eq=False)
class ReadLog:
    """Counts are of samples as the files hold them, before they are gathered into steps. Blanks are not counted."""

    rows: Counter[str] = field(default_factory=Counter)  # by file
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)  # rows, by file and reason
    read: dict[str, int] = field(default_factory=dict)  # good samples, by sensor
    masked: list[Masked] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # columns and tags that no sensor takes
    notes: list[str] = field(default_factory=list)  # what was decided along the way, a sentence each

    def warn(self, note: str) -> None:
        self.notes.append(note)
        log.warning(note)

    def include(self, own: "ReadLog", machine: str) -> None:
        """Add what aligning one machine of a fleet has found."""
        self.read |= {sensor: self.read.get(sensor, 0) + count for sensor, count in own.read.items()}
        self.masked += [replace(each, machine=machine) for each in own.masked]
        self.notes += [f"machine {machine}: {note}" for note in own.notes]

    def drop(self, file: str, reason: str, rows: int, example: str = "") -> None:
        if rows:
            if (file, reason) not in self.dropped:
                log.warning("%s: left out rows with %s%s", file, reason, f", such as {example!r}" if example else "")
            self.dropped[file, reason] += rows
