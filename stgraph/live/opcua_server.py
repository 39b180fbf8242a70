"""The results as an OPC UA server. Clients can read it and subscribe to it, and change nothing."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from asyncua import Node, Server, ua
from asyncua.crypto.permission_rules import User, UserRole

from stgraph.data.windows import steps_ahead
from stgraph.errors import StgraphError
from stgraph.forecasting.distribution import specified
from stgraph.live import state
from stgraph.live.access import Access
from stgraph.live.certificates import as_der
from stgraph.live.service import Service
from stgraph.monitor.reasons import REASON_TEXTS

NAMESPACE = "urn:stgraph:results"
ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
NUMBER, TEXT, FLAG = ua.VariantType.Double, ua.VariantType.String, ua.VariantType.Boolean
GOOD, OLD, NOTHING = ua.StatusCodes.Good, ua.StatusCodes.UncertainLastUsableValue, ua.StatusCodes.BadNoData
OVER_HORIZON = ("Forecast", "Lower", "Upper", "POffSpec")
REFRESH = 1.0  # seconds between looks at what changes without a row: staleness, and the state of the advice

Address = tuple[str, ...]
Variable = tuple[Address, ua.VariantType, object, bool]  # where, of what type, its value, and whether that is stale


def variables(service: Service) -> Iterator[Variable]:
    """The same addresses at every call. A value of None or NaN has bad quality."""
    now, plant = state.state(service), service.plant
    stale, monitor, advice = bool(now["stale"]), now["monitor"] or {}, now["advice"]
    yield ("Time",), TEXT, now["time"], False
    yield ("Stale",), FLAG, stale, False
    for name, shares in (("Regime", now["regime"]), ("Class", now["classes"])):
        yield (name,), TEXT, shares and max(shares, key=shares.get), stale
    for name, kind in (("Score", NUMBER), ("Alarm", FLAG), ("Failure", FLAG)):
        yield (name,), kind, monitor.get(name.lower()), stale
    yield ("Suspects",), TEXT, ", ".join(monitor.get("suspects", [])), stale
    standing = [event for event in service.latest.assessment.events if event.standing] if service.latest else []
    yield ("Events", "Standing"), NUMBER, float(len(standing)), stale
    for name in ("Kind", "Priority", "Description"):  # of the most urgent
        yield ("Events", name), TEXT, str(getattr(standing[0], name.lower())) if standing else "", stale
    yield ("Doubted",), TEXT, ", ".join(now["doubted"]), stale
    reasons = service.latest.assessment.reason.tolist() if service.latest else [0] * len(plant.sensors)
    for sensor, reason in zip(plant.sensors, reasons, strict=True):
        found = now["sensors"].get(sensor, {})
        yield ("Sensors", sensor, "Value"), NUMBER, found.get("value"), found.get("status") in ("stale", "bad")
        yield ("Sensors", sensor, "Status"), TEXT, found.get("status"), False
        yield ("Sensors", sensor, "Reason"), TEXT, REASON_TEXTS[reason], False
    for target in plant.targets:
        for name in ("Forecast", "Lower", "Upper"):
            yield ("Sensors", target, name), NUMBER, now["forecasts"].get(target, {}).get(name.lower()), stale
    answers = service.latest and service.latest.answers
    for column, place in enumerate(specified(plant)):
        chances = answers and answers.p_off_spec[steps_ahead(plant)[:, place] >= 0, column].tolist()
        yield ("Sensors", plant.targets[place], "POffSpec"), NUMBER, chances, stale
    if adviser := service.pipeline.adviser:
        yield ("Advice", "State"), TEXT, advice["state"], False
        moves = {move["control"]: move["to"] for move in advice["moves"] if advice["state"] == "pending"}
        for control in adviser.controls:
            yield ("Advice", "Setpoints", control), NUMBER, moves.get(control), stale


class Publisher:
    def __init__(self, server: Server, service: Service) -> None:
        self.server, self.service = server, service
        self.nodes: dict[Address, Node] = {(): server.nodes.objects}
        self.shown: dict[Address, tuple[object, int]] = {}

    async def build(self) -> None:
        space = await self.server.register_namespace(NAMESPACE)
        for address, kind, _, _ in variables(self.service):
            for path in (address[:depth] for depth in range(1, len(address) + 1) if address[:depth] not in self.nodes):
                parent = self.nodes[path[:-1]]
                node, name = ua.NodeId("/".join(path), space), ua.QualifiedName(path[-1], space)
                if path != address:
                    self.nodes[path] = await parent.add_folder(node, name)
                    continue
                empty = [0.0] if path[0] == "Sensors" and path[-1] in OVER_HORIZON else None
                first = ua.Variant(empty or {NUMBER: 0.0, TEXT: "", FLAG: False}[kind], kind)
                self.nodes[path] = await parent.add_variable(node, name, first)

    async def publish(self) -> None:
        moment, self.published = datetime.now(UTC), self._condition()
        for address, kind, value, stale in list(variables(self.service)):
            absent = value is None or (isinstance(value, float) and math.isnan(value))
            shown = (None, NOTHING) if absent else (value, OLD if stale else GOOD)
            if self.shown.get(address) != shown:
                self.shown[address] = shown
                variant = ua.Variant() if absent else ua.Variant(value, kind)
                data = ua.DataValue(variant, ua.StatusCode(shown[1]), SourceTimestamp=moment, ServerTimestamp=moment)
                await self.server.write_attribute_value(self.nodes[address].nodeid, data)

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH)
            if self._condition() != self.published:
                await self.publish()

    def _condition(self) -> tuple[object, ...]:
        proposal = self.service.approvals.current()
        return self.service.latest, self.service.stale(), proposal and proposal.state


class _Users:
    """Any user name, with the token as its password. Nobody is an administrator."""

    def __init__(self, access: Access) -> None:
        self.access = access

    def get_user(self, iserver: object, password: str | None = None, **_: object) -> User | None:
        return User(role=UserRole.User) if self.access.admits(password) else None


@asynccontextmanager
async def opcua_server(service: Service, access: Access, port: int) -> AsyncIterator[tuple[Publisher, str]]:
    """Yields the publisher and the server's address."""
    server = Server(user_manager=_Users(access))
    await server.init()
    server.set_server_name(f"stgraph: {service.plant.name}")
    server.set_endpoint(access.url("opc.tcp", port))
    server.set_identity_tokens([ua.UserNameIdentityToken if access.token else ua.AnonymousIdentityToken])
    server.set_security_policy(ENCRYPTED if access.identity else [ua.SecurityPolicyType.NoSecurity])
    await server.set_application_uri(access.identity.application_uri() if access.identity else "urn:stgraph")
    if access.identity:
        await server.load_certificate(as_der(access.identity.certificate))
        await server.load_private_key(access.identity.key())
    publisher = Publisher(server, service)
    await publisher.build()
    await publisher.publish()
    try:
        await server.start()
    except OSError as error:
        raise StgraphError(f"cannot listen on port {port} ({error.strerror}); choose another --opcua-port") from None
    refreshing = asyncio.create_task(publisher.keep_fresh())
    try:
        yield publisher, access.url("opc.tcp", server.bserver.port if server.bserver else port)
    finally:
        refreshing.cancel()
        await server.stop()
