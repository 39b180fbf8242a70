"""The plant's OPC UA server as a source. It is polled, so that every value comes with proof that the link is alive."""

import asyncio
import math
import os
import struct
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo

from asyncua import ua
from asyncua.ua.ua_binary import variant_to_binary

from stgraph.errors import StgraphError, some
from stgraph.formatting import number
from stgraph.io.calendar import Calendar
from stgraph.io.times import SECOND, microseconds
from stgraph.live.collector import Collector
from stgraph.live.connection import PASSWORD, Connection, run_tag
from stgraph.live.namespaces import Namespaces
from stgraph.live.opcua_session import LINK_ERRORS, Session, is_good, value_of
from stgraph.live.polling import POLLING, Poll, PolledTag, TagChange
from stgraph.live.reading import Reading, instant
from stgraph.live.sources import Source, WriteUnknown
from stgraph.plant.plant import Plant
from stgraph.progress import log

RETRY = 1  # seconds
SECOND_LOOK = 0.05  # seconds between the first two reads; more than a tick of a Windows clock
CLOCK_SLACK = 5 * SECOND
LONG_PAUSE = 10 * SECOND  # a poll that is this late has missed samples, as when the machine has slept
MOST_BEHIND = 100  # rows that are caught up after a pause
REFUSALS = (ua.uaerrors.BadUserAccessDenied, ua.uaerrors.BadIdentityTokenRejected, ua.uaerrors.BadIdentityTokenInvalid)
# After any other answer but Good, such as BadTimeout from a gateway, the value may yet reach the controller.
NOT_WRITTEN = {
    *("BadNotWritable", "BadWriteNotSupported", "BadUserAccessDenied", "BadSecurityModeInsufficient", "BadLocked"),
    *("BadNodeIdUnknown", "BadNodeIdInvalid", "BadTypeMismatch", "BadOutOfRange", "BadInvalidState"),
    *("BadTooManyOperations", "BadServiceUnsupported", "BadSessionIdInvalid"),
}


def now() -> int:
    return time.time_ns() // 1000


class OpcUaSource(Source):
    """Rows end as `calendar` says, or with `step: event`, wherever a target has a new sample."""

    kind = "plant"

    def __init__(self, plant: Plant, connection: Connection, zone: tzinfo | None, calendar: Calendar) -> None:
        self.plant, self.connection, self.zone, self.calendar = plant, connection, zone, calendar
        self.name, self.problem = connection.url, "not connected yet"
        self.events = plant.tags_for(plant.targets) if plant.file.step == "event" else []
        self.interval = plant.step.total_seconds() * (plant.max_gap + 1 if self.events else 1)
        self.poll = (connection.poll or min(plant.step / 4, timedelta(seconds=1))).total_seconds()
        self.wait = microseconds(
            min(plant.step / 10, timedelta(seconds=10)) if connection.wait is None else connection.wait
        )
        self.interval += self.wait / SECOND
        self.usually_stale_after = microseconds(max(3 * plant.step, timedelta(minutes=5)))
        self.stale_after = microseconds(connection.stale_after or timedelta(0)) or self.usually_stale_after
        self.nodes = {tag: node for tag in plant.tags + run_tag(plant) if (node := connection.node_of(tag))}
        setpoints = {self._setpoint(control): node for control, node in connection.setpoints.items()}
        self.namespaces = Namespaces(connection.url, self.nodes | setpoints)
        self.needed = plant.tags_for([*plant.targets, *plant.controls])
        if connection.user and PASSWORD not in os.environ:
            raise StgraphError(f"set the environment variable {PASSWORD} to the password of {connection.user!r}")
        self.session: Session | None = None
        self.ever_connected, self.retry_at, self.skew = False, 0.0, 0
        self.types: dict[str, ua.VariantType] = {}  # of the setpoints
        self.run: object = None
        self.assays = {*plant.late, *self.events}
        self.sums = {tag for tag in plant.tags if plant.details[tag].aggregate == "sum"}
        self._start_from(now())

    def _start_from(self, start: int) -> None:
        self.collector, self.start, self.polled = Collector(self.plant), start, start
        self.gaps: list[tuple[int, int]] = []  # in the polling, since the last row
        self.tags: dict[str, PolledTag] = {}
        self.polls: list[int] = []  # when the server answered, since the last row
        self.due: set[int] = set()  # events that have no row yet
        self.run_changed: int | None = None

    def latest_possible(self) -> int:
        return now() + (CLOCK_SLACK if self.events else max(self.calendar.step, CLOCK_SLACK))

    async def readings(self, after: int | None) -> AsyncGenerator[Reading, None]:
        self._start_from(max(after or 0, self._row_before(now())))
        try:
            while True:
                began = now()
                if self.start > self.latest_possible():
                    log.warning("this machine's clock has gone back; recording goes on from its new time")
                    self._start_from(self._row_before(began))
                    self.run_changed = began
                elif self.polled > self.latest_possible():
                    self._start_from(self.start)
                await self._poll()
                for end in self._ends(self.start, min(began, now()) - self.wait):
                    yield self._close(self.start if self.events else self.calendar.last_end(end - 1), end)
                until_due = (self.calendar.next_end(self.start) + self.wait - now()) / SECOND
                await asyncio.sleep(self.poll if self.events else min(self.poll, max(until_due, 0)))
        finally:
            await self._disconnect()

    def _row_before(self, moment: int) -> int:
        return moment if self.events else self.calendar.last_end(moment)

    def _ends(self, start: int, limit: int) -> Sequence[int]:
        if not self.events:
            return self.calendar.between(start, limit, MOST_BEHIND)
        ends = sorted(end for end in self.due if start < end <= limit)
        self.due = {end for end in self.due if end > limit}
        return ends

    def _close(self, start: int, end: int) -> Reading:
        watched = self.session is not None and any(start < poll <= end + self.wait for poll in self.polls)
        self.start, self.polls = end, [poll for poll in self.polls if poll > end]
        broken = self.session is None or any(since < end and start < until for since, until in self.gaps)
        partial, self.gaps = self.sums if broken else set(), [gap for gap in self.gaps if gap[1] > end]
        reading = self.collector.close(start, end, watched or bool(self.events), self._stale(end) | partial)
        if self.run_changed is not None and self.run_changed <= end:
            reading, self.run_changed = replace(reading, starts_run=True), None
        return reading

    def _stale(self, end: int) -> set[str]:
        """Tags whose signs of life have ceased, or all if nothing changes behind a server that still answers."""
        tags = self.tags.values()
        lively = any(tag.changes > POLLING.regular for tag in tags)
        silence = end - max((tag.changed for tag in tags), default=end)
        if silence > max(self.stale_after, 0 if lively else self.usually_stale_after):
            return set(self.tags)
        return {
            name
            for name, tag in self.tags.items()
            if end - tag.confirmed > self.stale_after
            and (tag.heartbeats > POLLING.regular or (self.connection.stale_after and tag.changes > POLLING.regular))
        }

    async def _poll(self) -> None:
        resumed, first = self.session is None, not self.tags
        if resumed and time.monotonic() < self.retry_at:
            return
        try:
            if (session := self.session) is None:
                session = Session(self.connection, self.namespaces)
                await session.open()
                self.session = session
            if first:
                # A second look shows which timestamps are those of the read, before any value is taken.
                for name, poll in (await self._read(session)).items():
                    self.tags[name] = PolledTag(poll, self.calendar.step * (name in self.assays))
                await asyncio.sleep(SECOND_LOOK)
                resumed = False
            polls = await self._read(session)
        except LINK_ERRORS as error:
            await self._lose(error)
            return
        if self.problem:
            log.info("Reading from %s", self.name)
        for name, poll in polls.items():
            if change := self.tags[name].take(poll, resumed):
                self._add(name, poll, change)
        if first or self.problem or poll.time - self.polled > self.poll * SECOND + LONG_PAUSE:
            self.gaps.append((self.polled, poll.time))
        self.problem, self.polled = None, poll.time
        self.polls.append(poll.time)

    async def _read(self, session: Session) -> dict[str, Poll]:
        clock, values = await session.read(list(self.nodes))
        moment = now()
        if gone := [tag for tag in self.needed if tag not in session.nodes]:
            lack = (
                f"has no namespace {self.namespaces.uri_of(gone[0])}, where {gone[0]!r} is read; "
                f"if that has been renamed, give the node as nsu=URI;s=NAME, with one of {some(session.uris or [])}"
            )
            raise ConnectionError(f"it {lack}") if self.ever_connected else StgraphError(f"{self.name} {lack}")
        if not self.ever_connected:
            self._check_nodes(values)
        self.ever_connected = True
        self.namespaces.save()
        if isinstance(server_time := value_of(clock), datetime):
            skew = moment - instant(server_time)
            self.skew = skew if abs(skew - self.skew) > CLOCK_SLACK else self.skew
        return {
            tag: Poll(moment, value_of(data), is_good(data), _dated(data.SourceTimestamp), data.ServerTimestamp)
            for tag, data in values.items()
        }

    def _add(self, tag: str, poll: Poll, change: TagChange) -> None:
        sampled = self.tags[tag].sampled = self._sampled(tag, poll, change.stamp)
        if buffer := self.collector.buffers.get(tag):
            buffer.restamped = self.tags[tag].restamped
            buffer.add(sampled, poll.value, poll.good, change.repeat)
        if poll.good and tag in self.events and not change.repeat:
            self.due.add(sampled)
        if poll.good and tag == self.plant.file.data.runs:
            self.run_changed = sampled if self.run not in (None, poll.value) else self.run_changed
            self.run = poll.value

    def _sampled(self, tag: str, poll: Poll, stamp: datetime | None) -> int:
        """A value has changed since the last poll, whatever its clock says, unless it is one that is reported late."""
        late, previous = tag in self.plant.late, self.tags[tag].sampled
        delay = microseconds(self.plant.details[tag].delay) if late and tag not in self.events else 0
        stamped = None if stamp is None else instant(stamp) + self.skew
        if previous is None:
            known = stamped is not None and stamped <= poll.time + CLOCK_SLACK
            return min(stamped or 0, poll.time) if known else self.start - delay
        earliest = self.start if tag in self.events else self.polled - self.wait
        sampled = min(stamped, poll.time) if stamped is not None and (late or stamped > earliest) else poll.time - delay
        return sampled if late else max(sampled, previous + 1)

    def _check_nodes(self, values: Mapping[str, ua.DataValue]) -> None:
        wrong = (ua.StatusCodes.BadNodeIdUnknown, ua.StatusCodes.BadNodeIdInvalid)
        unknown = [tag for tag, data in values.items() if data.StatusCode.value in wrong]
        for tag in self.needed:
            if tag in unknown:
                raise StgraphError(f"{self.name} has no node {self.nodes[tag]} for {tag!r}")
        if absent := unknown + [tag for tag in self.plant.tags if tag not in self.nodes]:
            log.warning("no node on the server, so masked: %s", ", ".join(absent))

    async def _lose(self, error: Exception) -> None:
        # Trying a wrong password again and again would lock the account.
        if isinstance(error, REFUSALS) and not self.ever_connected:
            raise StgraphError(f"{self.name} refused to sign in ({type(error).__name__}); check `user` and {PASSWORD}")
        problem = f"{self.name} cannot be read: {str(error).strip() or 'no answer'}"
        if problem != self.problem:
            log.warning("%s; trying again", problem)
        self.problem, self.retry_at = problem, time.monotonic() + RETRY * (60 if isinstance(error, REFUSALS) else 1)
        await self._disconnect()

    async def _disconnect(self) -> None:
        session, self.session = self.session, None
        if session:
            await session.close()

    def _setpoint(self, control: str) -> str:
        """The name under which the node for writing this control is known."""
        return f"{control} (setpoint)" if control in self.connection.setpoints else control

    async def setpoints(self, controls: Sequence[str]) -> dict[str, float]:
        if self.session is None:
            raise StgraphError("the setpoints cannot be read: the connection is down")
        try:
            _, found = await self.session.read(list(map(self._setpoint, controls)))
        except LINK_ERRORS as error:
            raise StgraphError(f"the setpoints cannot be read: {str(error) or 'no answer'}") from None
        values = dict(zip(controls, found.values(), strict=True))
        for control, data in values.items():
            if not (is_good(data) and type(value_of(data)) in (int, float) and math.isfinite(value_of(data))):
                raise StgraphError(f"the setpoint of {control} is no good number ({data.StatusCode.name})")
        self.types |= {control: data.Value.VariantType for control, data in values.items()}
        return {control: float(value_of(data)) for control, data in values.items()}

    def is_whole(self, control: str) -> bool:
        return self.types[control] not in (ua.VariantType.Float, ua.VariantType.Double)

    async def write(self, setpoints: Mapping[str, float]) -> None:
        """`setpoints` has been called just before, and has checked the namespaces and learned the nodes' types."""
        if self.session is None:
            raise StgraphError("nothing was written: the connection is down")
        values = {self._setpoint(control): self._variant(control, value) for control, value in setpoints.items()}
        answers = await self.session.write(values)
        codes = {control: code.name for control, code in zip(setpoints, answers.values(), strict=False)}
        if list(codes.values()) != ["Good"] * len(setpoints):
            said = "; ".join(f"{control} {_outcome(codes.get(control))}" for control in setpoints)
            raise (WriteUnknown if set(codes.values()) - NOT_WRITTEN - {"Good"} else StgraphError)(said)

    def _variant(self, control: str, value: float) -> ua.Variant:
        variant = ua.Variant(round(value) if self.is_whole(control) else value, self.types[control])
        try:
            variant_to_binary(variant)
        except (struct.error, OverflowError):
            raise StgraphError(
                f"nothing was written: {control}, a {self.types[control].name}, cannot hold {number(value, 6)}"
            ) from None
        return variant


def _outcome(code: str | None) -> str:
    if code in NOT_WRITTEN:
        return f"was refused ({code})"
    return {None: "was not sent", "Good": "was written"}.get(code, f"may or may not have been written ({code})")


def _dated(stamp: datetime | None) -> datetime | None:
    """A server without a clock sends the earliest date there is."""
    return stamp if stamp and stamp.year > 1601 else None
