"""The JSON API."""

import asyncio
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic_core import to_json

from stgraph.errors import StgraphError, nearest
from stgraph.io.times import instants
from stgraph.live import state
from stgraph.live.approval import ProposalClosed
from stgraph.live.database import END_OF_TIME, SET_ASIDE
from stgraph.live.drivers import effects_around
from stgraph.live.explainer import Explainer
from stgraph.live.reading import instant
from stgraph.live.service import Service
from stgraph.report.plant_drawing import draw_plant

MOST_POINTS, MOST_TRENDS, MOST_LINES = 100_000, 30, 10_000
YEARS = datetime(1700, 1, 1), datetime(2200, 1, 1)  # beyond them, a time cannot be put in a zone

Sensors = Annotated[list[str], Query()]
Lines = Annotated[int, Query(gt=0, le=MOST_LINES)]


class UnknownSensor(StgraphError):
    pass


def reply(content: object, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


def routes(service: Service) -> APIRouter:
    """Every handler is a coroutine, so that it runs on the loop that owns the approvals and the record.

    What takes long is done in a thread, so that it holds up no row and no write.
    """
    api, explainer = APIRouter(prefix="/api"), Explainer(service)

    def check(*sensors: str) -> None:
        for name in sensors:
            if name not in service.plant.position:
                raise UnknownSensor(f"no sensor {name!r}; {nearest(name, service.plant.sensors)}")

    @lru_cache(maxsize=8)
    def drawn(width: int) -> str:
        return str(draw_plant(service.plant, service.pipeline.forecaster.graph.links, live=True, width=width).svg())

    @api.get("/plant")
    async def plant() -> Response:
        return reply(state.describe(service))

    @api.get("/drawing")
    async def drawing(width: Annotated[int, Query(ge=0, le=10_000)] = 860) -> Response:
        return reply({"svg": await asyncio.to_thread(drawn, width)})

    @api.get("/drivers")
    async def drivers(sensor: str) -> Response:
        check(sensor)
        return reply(effects_around(service.pipeline.forecaster, sensor))

    @api.get("/explanation")
    async def explanation(sensor: str) -> Response:
        check(sensor)
        return reply(await explainer.explain(sensor))

    @api.get("/state")
    async def present() -> Response:
        return reply(state.state(service))

    @api.get("/history")
    async def history(
        sensor: Sensors, rows: Annotated[int, Query(gt=0)] = 100, until: datetime | None = None
    ) -> Response:
        check(*sensor)
        if rows * len(sensor) > MOST_POINTS:
            return reply({"error": f"at most {MOST_POINTS:,} values at once; read more from the record"}, 422)
        return reply(service.record.trend(sensor, rows, instant(until) if until else service.newest))

    @api.get("/trend")
    async def trend(sensor: Sensors, since: datetime | None = None, until: datetime | None = None) -> Response:
        check(*sensor)
        if len(sensor) > MOST_TRENDS:
            return reply({"error": f"at most {MOST_TRENDS} sensors at once"}, 422)
        zone, newest = service.source.zone, END_OF_TIME if service.newest is None else service.newest
        first = min(_instants(since, zone)) if since else SET_ASIDE
        last = min(newest, max(_instants(until, zone))) if until else newest
        return reply(await asyncio.to_thread(service.record.trends.read, sensor, first, last, zone))

    @api.get("/alarms")
    async def alarms(most: Lines = 100) -> Response:
        return reply(service.record.alarms(most, service.newest))

    @api.get("/decisions")
    async def decisions(most: Lines = 100) -> Response:
        return reply(state.decisions(service, most))

    @api.get("/advice/{key}")
    async def outcome(key: str) -> Response:
        found = state.outcome(service, key)
        return reply(found) if found else reply({"error": "this record has no such advice"}, 404)

    @api.post("/advice/{key}/{answer}")
    async def decide(
        key: str, answer: Literal["confirm", "cancel"], request: Request, seen: float | None = None
    ) -> Response:
        client, approvals = request.client.host if request.client else "unknown", service.approvals
        try:
            if answer == "cancel":
                proposal = approvals.cancel(key, client)
            else:  # a write that has begun is seen through, even if its client has gone
                proposal = await asyncio.shield(approvals.confirm(key, client, seen))
        except ProposalClosed as error:
            return reply({"error": str(error)}, 409)
        failed = proposal.state in ("failed", "unknown")
        return reply({"state": proposal.state, "error" if failed else "note": proposal.note}, 409 if failed else 200)

    return api


def _instants(time: datetime, zone: tzinfo | None) -> list[int]:
    """A time without an offset is on the plant's clock, which may show it twice."""
    if time.tzinfo or not zone or not YEARS[0] < time < YEARS[1]:
        return [instant(time)]
    return [int(each[0]) for each in instants(np.array([instant(time)]), zone, "shift_forward")]
