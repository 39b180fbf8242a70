"""A service with its servers, from start to stop."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing, suppress
from threading import Event
from typing import NamedTuple

from stgraph.live.access import Access
from stgraph.live.opcua_server import Publisher, opcua_server
from stgraph.live.service import Service
from stgraph.live.web import web_server
from stgraph.progress import log

GRACE = 2  # seconds in which to sign off
READ_BACK = 5  # seconds between looks at a setpoint whose write got no answer


class Addresses(NamedTuple):
    dashboard: str
    opcua: str | None


class _NoRepeats(logging.Filter):
    """What is worth a warning for one forecast would otherwise be said at every row."""

    last = ""

    def filter(self, record: logging.LogRecord) -> bool:
        before, self.last = self.last, record.getMessage()
        return self.last != before or record.levelno < logging.WARNING


async def run(
    service: Service, access: Access, steps: int | None, ready: Callable[[Addresses], object] | None, stop: Event
) -> int:
    """Until the source ends, `steps` are done or `stop` is set. Gives the number of rows that were recorded."""
    # What it has to say of a lost connection, the source says once, in a line.
    logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)
    async with AsyncExitStack() as stack:
        log.addFilter(once := _NoRepeats())
        stack.callback(log.removeFilter, once)
        publisher, opcua = None, None
        dashboard = await stack.enter_async_context(web_server(service, access))
        log.info("Dashboard: %s", dashboard)
        if access.opcua_port is not None:
            publisher, opcua = await stack.enter_async_context(opcua_server(service, access, access.opcua_port))
            log.info("Results over OPC UA: %s", opcua)
        if ready:
            ready(Addresses(dashboard, opcua))
        stack.callback(asyncio.create_task(_read_back(service)).cancel)
        working = asyncio.create_task(_work(service, publisher, steps))
        try:
            while not (working.done() or stop.is_set()):
                await asyncio.wait([working], timeout=0.1)
                if service.record.db.waiting:
                    await service.show()
        finally:
            # A request that is answered just as it is cancelled swallows the cancellation, so ask until it holds.
            while working.cancel():
                await asyncio.wait([working], timeout=GRACE)
            with suppress(asyncio.CancelledError):
                await working
    return service.rows


async def _read_back(service: Service) -> None:
    while True:
        await asyncio.sleep(READ_BACK)
        await service.read_back()


async def _work(service: Service, publisher: Publisher | None, steps: int | None) -> None:
    async with aclosing(service.steps()) as each_step:
        async for _ in each_step:
            if publisher:
                await publisher.publish()
            if service.rows == steps:
                break
