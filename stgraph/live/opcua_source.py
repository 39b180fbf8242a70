"""The plant's OPC UA server as a source. It is polled, so that every value comes with proof that the link is alive."""

import asyncio
import math
import os
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo

from asyncua import Client, ua
from asyncua.crypto import security_policies

from stgraph.data.sources.stamps import SECOND, microseconds
from stgraph.errors import StgraphError
from stgraph.live.certificates import Identity, as_der
from stgraph.live.collector import Collector
from stgraph.live.connection import KEY_PASSWORD, PASSWORD, Connection, run_tag
from stgraph.live.reading import Reading, instant
from stgraph.live.sources import Source
from stgraph.plant.plant import Plant
from stgraph.progress import log

TIMEOUT, RETRY = 10, 1  # seconds
NODES_A_REQUEST = 250  # small controllers refuse more
CLOCK_SLACK = 5 * SECOND
MOST_BEHIND = 100  # rows that are caught up after a pause
LINK_ERRORS = (OSError, ua.UaError, EOFError)
REFUSALS = (ua.uaerrors.BadUserAccessDenied, ua.uaerrors.BadIdentityTokenRejected, ua.uaerrors.BadIdentityTokenInvalid)


def now() -> int:
    return time.time_ns() // 1000


class OpcUaSource(Source):
    """Rows end at `anchor` plus whole steps, or with `step: event`, wherever a target has a new sample."""

    kind = "plant"

    def __init__(self, plant: Plant, connection: Connection, zone: tzinfo | None, anchor: int) -> None:
        self.plant, self.connection, self.zone, self.anchor = plant, connection, zone, anchor
        self.name, self.problem = connection.url, "not connected yet"
        self.events = plant.tags_for(plant.targets) if plant.file.step == "event" else []
        self.interval = plant.step.total_seconds() * (plant.max_gap + 1 if self.events else 1)
        self.step = microseconds(plant.step)
        self.poll = (connection.poll or min(plant.step / 4, timedelta(seconds=1))).total_seconds()
        self.wait = microseconds(
            min(plant.step / 10, timedelta(seconds=10)) if connection.wait is None else connection.wait
        )
        self.interval += self.wait / SECOND
        stale_after = connection.stale_after or max(3 * plant.step, timedelta(minutes=5))
        self.collector = Collector(plant, microseconds(stale_after))
        self.nodes = {
            tag: ua.NodeId.from_string(node) for tag in plant.tags + run_tag(plant) if (node := connection.node_of(tag))
        }
        self.password = os.environ.get(PASSWORD)
        if connection.user and self.password is None:
            raise StgraphError(f"set the environment variable {PASSWORD} to the password of {connection.user!r}")
        self.client: Client | None = None
        self.ever_connected, self.retry_at, self.skew = False, 0.0, 0
        self.seen: dict[str, tuple] = {}  # what each node last gave
        self.polls: list[int] = []  # when the server answered, since the last row
        self.due: set[int] = set()  # events that have no row yet
        self.types: dict[str, ua.VariantType] = {}  # of the setpoints
        self.run: object = None
        self.run_changed: int | None = None

    async def readings(self, after: int | None) -> AsyncGenerator[Reading, None]:
        start = max(after or 0, now() if self.events else self._row_before(now()))
        try:
            while True:
                began = now()
                await self._poll()
                for end in self._ends(start, began - self.wait):
                    yield self._close(start if self.events else end - self.step, end)
                    start = end
                until_due = (start + self.step + self.wait - now()) / SECOND
                await asyncio.sleep(self.poll if self.events else min(self.poll, max(until_due, 0)))
        finally:
            await self._disconnect()

    def _row_before(self, moment: int) -> int:
        return moment - (moment - self.anchor) % self.step

    def _ends(self, start: int, limit: int) -> Sequence[int]:
        if not self.events:
            return range(self._row_before(start) + self.step, limit + 1, self.step)[-MOST_BEHIND:]
        ends = sorted(end for end in self.due if start < end <= limit)
        self.due = {end for end in self.due if end > limit}
        return ends

    def _close(self, start: int, end: int) -> Reading:
        watched = self.client is not None and any(start < poll <= end + self.wait for poll in self.polls)
        self.polls = [poll for poll in self.polls if poll > end]
        reading = self.collector.close(start, end, watched or bool(self.events))
        if self.run_changed is not None and self.run_changed <= end:
            reading, self.run_changed = replace(reading, starts_run=True), None
        return reading

    async def _poll(self) -> None:
        if self.client is None and time.monotonic() < self.retry_at:
            return
        try:
            if self.client is None:
                await self._connect()
            clock, *values = await self._read(
                [ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime), *self.nodes.values()]
            )
        except LINK_ERRORS as error:
            await self._lose(error)
            return
        if not self.ever_connected:
            self._check_nodes(values)
        if self.problem:
            log.info("Reading from %s", self.name)
        self.problem, self.ever_connected, moment = None, True, now()
        self.polls.append(moment)
        if isinstance(server_time := _value(clock), datetime):
            skew = moment - instant(server_time)
            self.skew = skew if abs(skew - self.skew) > CLOCK_SLACK else self.skew
        for tag, data in zip(self.nodes, values, strict=True):
            self._take(tag, data, moment)

    def _take(self, tag: str, data: ua.DataValue, moment: int) -> None:
        value, good, stamp = _value(data), _is_good(data), data.SourceTimestamp
        before, self.seen[tag] = self.seen.get(tag), (stamp, good, repr(value))
        if before == self.seen[tag] and stamp:
            return
        # A stamp that did not move with the value says nothing of when it changed.
        stamped = stamp and not (before and before[0] == stamp)
        sampled = min(instant(stamp) + self.skew, moment) if stamp and stamped else moment
        if tag in self.collector.channels:
            self.collector.add(tag, sampled, value, good)
        if good and tag in self.events and before != self.seen[tag]:
            self.due.add(sampled)
        if good and tag == self.plant.file.data.runs:
            self.run_changed = sampled if self.run not in (None, value) else self.run_changed
            self.run = value

    def _check_nodes(self, values: list[ua.DataValue]) -> None:
        wrong = (ua.StatusCodes.BadNodeIdUnknown, ua.StatusCodes.BadNodeIdInvalid)
        unknown = [tag for tag, data in zip(self.nodes, values, strict=True) if data.StatusCode.value in wrong]
        for tag in self.plant.tags_for([*self.plant.targets, *self.plant.controls]):
            if tag in unknown:
                raise StgraphError(f"{self.name} has no node {self.nodes[tag].to_string()} for {tag!r}")
        if absent := unknown + [tag for tag in self.plant.tags if tag not in self.nodes]:
            log.warning("no node on the server, so masked: %s", ", ".join(absent))

    async def _connect(self) -> None:
        connection, client = self.connection, Client(self.connection.url, TIMEOUT, watchdog_intervall=TIMEOUT)
        client.name = client.description = "stgraph"
        client.session_timeout = 60_000  # a killed service must not use up a controller's few sessions for long
        if connection.certificate and connection.private_key and connection.server_certificate:
            identity = Identity(connection.certificate, connection.private_key).ensure()
            client.application_uri = identity.application_uri()
            await client.set_security(
                getattr(security_policies, f"SecurityPolicy{connection.security}"),
                as_der(identity.certificate),
                identity.key(os.environ.get(KEY_PASSWORD)),
                server_certificate=as_der(connection.server_certificate),
            )
        if connection.user:
            client.set_user(connection.user)
            client.set_password(self.password or "")
        await client.connect()
        self.client = client

    async def _lose(self, error: Exception) -> None:
        # Trying a wrong password again and again would lock the account.
        if isinstance(error, REFUSALS) and not self.ever_connected:
            raise StgraphError(f"{self.name} refused to sign in ({type(error).__name__}); check `user` and {PASSWORD}")
        if isinstance(error, FileNotFoundError):
            raise error
        problem = f"{self.name} cannot be read: {str(error).strip() or 'no answer'}"
        if problem != self.problem:
            log.warning("%s; trying again", problem)
        self.problem, self.retry_at = problem, time.monotonic() + RETRY * (60 if isinstance(error, REFUSALS) else 1)
        await self._disconnect()

    async def _disconnect(self) -> None:
        client, self.client = self.client, None
        if client:
            with suppress(*LINK_ERRORS):
                await client.disconnect()

    async def _read(self, nodes: list[ua.NodeId]) -> list[ua.DataValue]:
        values = []
        for first in range(0, len(nodes), NODES_A_REQUEST):
            request = ua.ReadParameters(TimestampsToReturn=ua.TimestampsToReturn.Source)
            request.NodesToRead = [
                ua.ReadValueId(node, ua.AttributeIds.Value) for node in nodes[first : first + NODES_A_REQUEST]
            ]
            values += await self._connected().uaclient.read(request)
        return values

    def _connected(self) -> Client:
        if self.client is None:
            raise ConnectionError("the connection is down")
        return self.client

    def _setpoint_node(self, control: str) -> ua.NodeId:
        node = self.connection.setpoints.get(control)
        return ua.NodeId.from_string(node) if node else self.nodes[control]

    async def setpoints(self, controls: Sequence[str]) -> dict[str, float]:
        try:
            values = await self._read([self._setpoint_node(control) for control in controls])
        except LINK_ERRORS as error:
            raise StgraphError(f"the setpoints cannot be read: {str(error) or 'no answer'}") from None
        for control, data in zip(controls, values, strict=True):
            if not (_is_good(data) and type(_value(data)) in (int, float) and math.isfinite(data.Value.Value)):
                raise StgraphError(f"the setpoint of {control} is no good number ({data.StatusCode.name})")
        self.types |= {control: data.Value.VariantType for control, data in zip(controls, values, strict=True)}
        return {control: float(data.Value.Value) for control, data in zip(controls, values, strict=True)}

    def is_whole(self, control: str) -> bool:
        return self.types[control] not in (ua.VariantType.Float, ua.VariantType.Double)

    async def write(self, setpoints: Mapping[str, float]) -> None:
        """One request, never repeated. `setpoints` has been called just before, and has learned the nodes' types."""
        values = [
            ua.DataValue(ua.Variant(round(value) if self.is_whole(control) else value, self.types[control]))
            for control, value in setpoints.items()
        ]
        try:
            results = await self._connected().uaclient.write_attributes(
                list(map(self._setpoint_node, setpoints)), values
            )
        except LINK_ERRORS as error:
            raise StgraphError(f"no answer to the write ({error}); check the setpoints in the control system") from None
        outcomes = dict(zip(setpoints, results, strict=True))
        if not all(result.is_good() for result in results):
            said = (
                f"{name} {'was written' if code.is_good() else f'was refused ({code.name})'}"
                for name, code in outcomes.items()
            )
            raise StgraphError("; ".join(said))


def _value(data: ua.DataValue) -> object:
    return data.Value.Value if data.Value else None


def _is_good(data: ua.DataValue) -> bool:
    return data.StatusCode is None or data.StatusCode.is_good()
