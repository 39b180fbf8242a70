"""A real OPC UA server on 127.0.0.1 that stands for a plant's control system."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole

from stgraph.live.certificates import as_der
from tests.services import free_port

USER, PASSWORD = "reader", "a password for the tests"
USUAL = {"valve": 50.0, "inlet_temp": 80.0, "level": 100.0, "outlet_temp": 60.0}


class Users:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == (USER, PASSWORD) else None


class OpcUaPlant:
    """It wants an encrypted connection and a password. Tags that are not `quiet` get a new sample all the time."""

    def __init__(self, identity):
        self.url, self.identity = f"opc.tcp://127.0.0.1:{free_port()}", identity
        self.quiet, self.loop = {"valve"}, asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.call(self._build())

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(120)

    async def _build(self):
        self.server = server = Server(user_manager=Users())
        await server.init()
        server.set_endpoint(self.url)
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        await server.load_certificate(as_der(self.identity.certificate))
        await server.load_private_key(self.identity.key())
        space, self.nodes = await server.register_namespace("urn:tank"), {}
        for tag, value in USUAL.items():
            first = ua.Variant(value, ua.VariantType.Float)
            self.nodes[tag] = await server.nodes.objects.add_variable(ua.NodeId(f"Tank.{tag}", space), tag, first)
        await self.nodes["valve"].set_writable()
        await server.start()
        self.sampling = asyncio.create_task(self._sample())

    async def _sample(self):
        count = 0
        while True:
            count += 1
            for tag in USUAL.keys() - self.quiet:
                await self._set(tag, USUAL[tag] + (count * 7 % 11 - 5) / 25)
            await asyncio.sleep(0.05)

    async def _set(self, tag, value, status=ua.StatusCodes.Good, ago=0):
        stamp = datetime.now(UTC) - timedelta(seconds=ago)
        data = ua.DataValue(ua.Variant(value, ua.VariantType.Float), ua.StatusCode(status), SourceTimestamp=stamp)
        await self.server.write_attribute_value(self.nodes[tag].nodeid, data)

    def send(self, tag, value, **how):
        """One last sample of this tag."""
        self.quiet = self.quiet | {tag}
        self.call(self._set(tag, value, **how))

    def recover(self):
        self.send("valve", USUAL["valve"])
        self.quiet = {"valve"}

    def read(self, tag):
        return self.call(self.nodes[tag].read_value())

    def drop(self):
        self.call(self.server.stop())

    def come_back(self):
        self.server.iserver._stop = False  # asyncua's clock stays stopped otherwise
        self.call(self.server.start())

    def close(self):
        self.loop.call_soon_threadsafe(self.sampling.cancel)
        self.drop()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
