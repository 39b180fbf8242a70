"""Live services and OPC UA servers for tests. All of them listen on 127.0.0.1, on ports that they were handed."""

import asyncio
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from types import SimpleNamespace

import pandas as pd
import requests

import stgraph
from stgraph.control.adviser import Adviser
from stgraph.io.reading import align
from stgraph.live.access import Access
from stgraph.live.pipeline import Pipeline
from stgraph.live.record import LiveRecord
from stgraph.live.running import run
from stgraph.live.service import Service
from stgraph.live.sources import Source, readings_of
from stgraph.monitor.monitor import Monitor
from tests.plants import tank, tank_history

TOKEN = "a-token-for-the-tests"
LIMITS = {"valve": {"unit": "%", "range": [35, 65]}, "inlet_temp": {"valid": [0, 200]}}
GOAL = "level=110..112"


def eventually(condition, seconds=120):
    """The condition's first true value. The limit is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def query(path, sql):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return pd.read_sql(sql, db)


@cache
def tank_model(step="1min", max_change=2):
    edges = [{"from": "valve", "to": "level", "lag": 2 * pd.Timedelta(step).to_pytimedelta(), "sign": "positive"}]
    history = tank_history().assign(time=pd.date_range("2024-03-01", periods=800, freq=step))
    sensors = LIMITS | {"valve": LIMITS["valve"] | {"max_change": max_change}}
    return stgraph.train(tank(step=step, edges=edges, sensors=sensors), history, "ridge")


def later_rows(rows=300):
    return tank_history(rows, seed=1).assign(time=pd.date_range("2024-04-01", periods=rows, freq="1min"))


def steady_rows(rows=200):
    """The level rests at 100, so that GOAL calls for the valve's largest move."""
    return later_rows(rows).assign(valve=50.0, level=[100 + 0.2 * (-1) ** (n // 2) + n / 1e4 for n in range(rows)])


class Scripted(Source):
    """Rows come when the test says so, and writes are noted."""

    kind = name = "script"
    interval = 3600.0

    def __init__(self, rows):
        self.rows, self.allowed, self.written, self.standing = rows, 0, [], {"valve": 50.0}

    async def readings(self, after):
        for number, reading in enumerate(self.rows):
            while number >= self.allowed:
                await asyncio.sleep(0.01)
            yield reading

    async def setpoints(self, controls):
        await asyncio.sleep(0.01)
        return {control: self.standing[control] for control in controls}

    async def write(self, setpoints):
        self.written.append(dict(setpoints))


class Api:
    def __init__(self, url, token=None, verify=True):
        self.url, self.verify, self.session = url, verify, requests.Session()
        self.session.trust_env = False
        self.session.headers.update({"Authorization": f"Bearer {token}"} if token else {})

    def request(self, method, path, **options):
        return self.session.request(method, f"{self.url}/{path}", timeout=120, verify=self.verify, **options)

    def state(self):
        return self.request("GET", "api/state").json()

    def until(self, condition):
        return eventually(lambda: condition(state := self.state()) and state)

    def answer(self, advice, verb, **options):
        return self.request("POST", f"api/advice/{advice['id']}/{verb}", **options)


@contextmanager
def in_background(work):
    """Runs `work(ready, stop)` in a thread, and yields the addresses that it passes to `ready`."""
    addresses, stop = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, addresses.append, stop)
        try:
            eventually(lambda: addresses or (running.done() and running.result()))
            yield addresses[0]
        finally:
            stop.set()
            running.result()


def serving(model, **options):
    options = {"port": 0, "opcua_port": None} | options
    return in_background(lambda ready, stop: stgraph.serve(model, ready=ready, stop=stop, **options))


@contextmanager
def scripted(folder, rows=None, write=("valve",), model=None, goal=GOAL, first=30, **access):
    """A tank under a service whose rows and advice clock the test moves on."""
    forecaster = (model or tank_model()).forecaster
    aligned = align(forecaster.plant, steady_rows() if rows is None else rows)
    source = Scripted(list(readings_of(aligned)))
    source.zone = aligned.times.tz
    live = SimpleNamespace(source=source, clock=0.0, record=folder / "live.sqlite")

    def work(ready, stop):
        adviser = goal and Adviser(forecaster, goal)
        pipeline = Pipeline(forecaster, 0.9, Monitor(forecaster), adviser, None, source.zone)
        with LiveRecord(live.record, forecaster.plant, source.kind, source.name) as record:
            service = live.service = Service(pipeline, source, record, write, 60)
            service.approvals.clock = lambda: live.clock
            service.recall(source.rows[: first - 1])
            source.rows = source.rows[first - 1 :]
            asyncio.run(run(service, Access(**{"token": None} | access), None, ready, stop))

    def advance(rows=1):
        source.allowed += rows
        eventually(lambda: live.service.rows == source.allowed)

    with in_background(work) as addresses:
        live.addresses, live.api, live.advance = addresses, Api(addresses.dashboard, access.get("token")), advance
        advance()
        yield live
