"""From polled values to samples: which are new, when they were taken, and whether a tag is still alive.

A source timestamp should be the time of the last change (OPC UA Part 4, 7.11), by a clock that may be off, and some
servers renew it at every read or scan instead. So an old timestamp is not staleness, nor a new one a sample.
"""

from collections import deque
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple


@dataclass(frozen=True)
class PollingSettings:
    recent: int = 20  # polls from which a server's way of stamping is judged
    restamped: float = 0.8  # a timestamp that moves at this share of them, while the value stays, is not a sample's
    equal_assays: int = 3  # so many in one step are a server's scans
    regular: int = 10  # signs of life after which their absence counts; a few come from restarts and rewritten values


POLLING = PollingSettings()


class Poll(NamedTuple):
    """One node's answer."""

    time: int  # of the answer, by our clock, in microseconds since 1970
    value: object
    good: bool
    source_time: datetime | None
    server_time: datetime | None


class TagChange(NamedTuple):
    stamp: datetime | None  # None where the source timestamp does not say when the value was sampled
    repeat: bool  # the last good value again, with nothing to show that it was measured anew


class PolledTag:
    """`spacing` is a time within which the tag cannot well be measured three times with one result, or else 0."""

    def __init__(self, first: Poll, spacing: int) -> None:
        self.last, self.spacing = first, spacing
        self.sampled: int | None = None  # the time given to its last sample
        self.renewals: deque[int] = deque(maxlen=POLLING.equal_assays)  # when its timestamp last moved by itself
        self.content = _content(first)
        self.last_good: tuple[bool, str] | None = None
        self.restamps: deque[bool] = deque(maxlen=POLLING.recent)  # for polls that left the value as it was
        self.changed = self.confirmed = first.time  # the last news from the source; and from it or the server
        self.changes = self.heartbeats = 0

    @property
    def restamped(self) -> bool:
        renewals = self.renewals
        scanned = len(renewals) == POLLING.equal_assays and renewals[-1] - renewals[0] < self.spacing
        return scanned or (bool(self.restamps) and sum(self.restamps) >= POLLING.restamped * len(self.restamps))

    def take(self, poll: Poll, resumed: bool) -> TagChange | None:
        """`resumed` says that the session is new. A server that restarts stamps all its values anew."""
        before, self.last = self.last, poll
        earlier, self.content = self.content, _content(poll)
        changed, moved = self.content != earlier, poll.source_time != before.source_time
        confirmed = moved or poll.source_time is None or poll.server_time != before.server_time
        if changed or confirmed:
            self.confirmed = poll.time
        if not (changed or resumed):
            self.restamps.append(moved or poll.source_time is None)
            self.renewals.extend([poll.time] * moved)
            self.heartbeats += confirmed
        first = self.sampled is None
        if not (first or changed or moved or poll.source_time is None):
            return None
        restamped = self.restamped
        if changed or (moved and not restamped):
            self.changed, self.changes = poll.time, self.changes + 1
        repeat = self.content == self.last_good and (restamped or resumed or changed)
        self.last_good = self.content if poll.good else self.last_good
        return TagChange(poll.source_time if (moved or first) and not restamped else None, repeat)


def _content(poll: Poll) -> tuple[bool, str]:
    return poll.good, repr(poll.value)  # NaN does not equal itself
