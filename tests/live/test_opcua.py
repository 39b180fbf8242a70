import asyncio
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Timer

import numpy as np
import pandas as pd
import pytest
from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

import stgraph
from stgraph.io.calendar import Calendar
from stgraph.io.times import SECOND
from stgraph.live import connection, opcua_session, opcua_source
from stgraph.live.certificates import Identity, as_der
from stgraph.live.connection import load_connection
from tests.opcua_plant import PASSWORD, USER, OpcUaPlant
from tests.plants import tank, tank_history
from tests.services import GOAL, TOKEN, Api, eventually, free_port, query, scripted, serving, steady_rows, tank_model

STEP = "250ms"


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    return Identity(folder / "server.pem", folder / "server.key").ensure("127.0.0.1")


@pytest.fixture(scope="module")
def plant(identity):
    plant = OpcUaPlant(identity)
    yield plant
    plant.close()


@pytest.fixture
def file(plant, tmp_path, monkeypatch):
    plant.recover()
    monkeypatch.setenv(connection.PASSWORD, PASSWORD)
    monkeypatch.setattr(opcua_source, "RETRY", 0.1)
    path = tmp_path / "opcua.yaml"
    path.write_text(f"""
url: {plant.url}
user: {USER}
certificate: client.der
private_key: client.key
server_certificate: {plant.identity.certificate}
node: "ns=2;s=Tank.{{sensor}}"
stale_after: 1h
wait: 100ms
""")
    return path


def status(sensor, wanted):
    return lambda state: not state["stale"] and state["sensors"][sensor]["status"] == wanted


def qualities(record, sensor):
    return set(query(record, f"SELECT quality FROM readings WHERE sensor = '{sensor}'").quality)


def test_bad_late_and_missing_values_and_a_server_that_drops(plant, file, tmp_path):
    record = tmp_path / "live.sqlite"
    with serving(tank_model(STEP), opcua=file, record=record) as addresses:
        api = Api(addresses.dashboard)
        assert api.until(lambda state: not state["stale"])["sensors"]["valve"]["value"] == 50

        plant.send("inlet_temp", 81.5, status=ua.StatusCodes.UncertainSensorNotAccurate)
        assert api.until(status("inlet_temp", "bad"))["sensors"]["inlet_temp"]["raw"] == 81.5
        plant.send("inlet_temp", 82.5, ago=7200)
        api.until(lambda state: state["sensors"]["inlet_temp"]["raw"] == 82.5)
        plant.send("inlet_temp", float("nan"))
        api.until(status("inlet_temp", "missing"))
        plant.send("inlet_temp", 80.25, ago=5)
        api.until(lambda state: state["sensors"]["inlet_temp"]["raw"] == 80.25)
        plant.send("inlet_temp", 900.0)
        assert api.until(lambda state: state["monitor"]["failure"])["sensors"]["inlet_temp"]["raw"] == 900
        assert qualities(record, "inlet_temp") >= {"bad", "missing", "good", "invalid"}

        plant.drop()
        down = api.until(lambda state: "cannot be read" in (state["stale"] or "") and not state["forecasts"])
        assert {sensor["status"] for sensor in down["sensors"].values()} == {"stale"}
        plant.come_back()
        assert api.until(lambda state: not state["stale"])["forecasts"]
    assert qualities(record, "valve") == {"good", "stale"}
    assert PASSWORD.encode() not in record.read_bytes()


def test_confirmed_advice_reaches_the_plant(plant, file, tmp_path):
    now = pd.Timestamp.now().floor(STEP)
    history = steady_rows().assign(time=pd.date_range(end=now, periods=200, freq=STEP))
    options = {"history": history, "goals": GOAL, "write": "valve", "record": tmp_path / "live.sqlite"}
    with serving(tank_model(STEP), opcua=file, **options) as addresses:
        api = Api(addresses.dashboard)

        def confirmed():
            advice = api.until(lambda state: state["advice"]["state"] == "pending")["advice"]
            assert plant.read("valve") == 50
            return api.answer(advice, "confirm").ok and advice

        advice = eventually(confirmed)
        assert plant.read("valve") == pytest.approx(advice["moves"][0]["to"])
        assert 50 < plant.read("valve") <= 52


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(USER, "somebody", "refused to sign in"), ("Tank.", "Pond.", "has no node ns=2;s=Pond.level")],
)
def test_a_wrong_user_or_node_stops_it(file, tmp_path, old, new, message):
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(stgraph.StgraphError, match=message):
        stgraph.serve(tank_model(STEP), opcua=file, record=tmp_path / "live.sqlite", port=0, opcua_port=None)


def test_a_server_with_another_certificate_is_not_read(file, plant, tmp_path, monkeypatch):
    monkeypatch.setattr(opcua_session, "TIMEOUT", 1)
    other = Identity(tmp_path / "other.pem", tmp_path / "other.key").ensure()
    file.write_text(file.read_text().replace(str(plant.identity.certificate), str(other.certificate)))
    with serving(tank_model(STEP), opcua=file, record=tmp_path / "live.sqlite") as addresses:
        Api(addresses.dashboard).until(lambda state: "is not the one in" in state["stale"] and state["time"])
    assert qualities(tmp_path / "live.sqlite", "level") == {"stale"}


def test_with_event_steps_each_assay_makes_a_row(plant, file, tmp_path):
    model = stgraph.train(tank(step="event", targets=["level"], edges=[]), tank_history(200), "last")
    file.write_text(file.read_text() + "poll: 50ms")
    plant.send("level", 100.0, ago=60)
    with serving(model, opcua=file, record=tmp_path / "live.sqlite") as addresses:
        api = Api(addresses.dashboard)
        api.until(lambda state: state["stale"] == "waiting for the first row")
        for assay in (101.0, 102.0):
            plant.send("level", assay)
            api.until(lambda state, assay=assay: state["time"] and state["sensors"]["level"]["raw"] == assay)
    found = query(tmp_path / "live.sqlite", "SELECT raw FROM readings WHERE sensor = 'level' ORDER BY time")
    assert list(found.raw) == [101, 102]


@pytest.mark.parametrize("restart", [False, True])
def test_recording_goes_on_after_the_clock_has_jumped_ahead_and_back(file, tmp_path, monkeypatch, restart):
    record, clock, ahead = tmp_path / "live.sqlite", opcua_source.now, [0]
    monkeypatch.setattr(opcua_source, "now", lambda: clock() + ahead[0] * SECOND)
    monkeypatch.setattr(opcua_source, "MOST_BEHIND", 2)

    def move_clock(api, seconds):
        def follows(state):
            return not state["stale"] and abs(pd.Timestamp(state["time"]).timestamp() - clock() / SECOND - seconds) < 30

        ahead[0] = seconds
        return api.until(follows)["time"]

    with ExitStack() as stack:
        api = Api(stack.enter_context(serving(tank_model(STEP), opcua=file, record=record)).dashboard)
        move_clock(api, 0)
        future = move_clock(api, 3600)
        if restart:
            stack.close()
            ahead[0] = 0
            api = Api(stack.enter_context(serving(tank_model(STEP), opcua=file, record=record)).dashboard)
        back = move_clock(api, 0)
        assert back <= api.request("GET", "api/history?sensor=level").json()["times"][-1] < future
    assert {future, back} <= set(query(record, "SELECT time FROM readings").time)


def test_namespaces_that_change_within_a_session_are_followed(plant, file):
    async def rearrange():
        uris = await plant.server.get_namespace_array()
        await plant.server.nodes.namespace_array.write_value([*uris[:2], "urn:another", uris[2]])
        return uris

    async def read(source):
        await source._poll()
        assert await source.setpoints(["valve"]) == {"valve": 50}
        uris = plant.call(rearrange())
        try:
            with pytest.raises(stgraph.StgraphError, match="BadNodeIdUnknown"):
                await source.setpoints(["valve"])
        finally:
            plant.call(plant.server.nodes.namespace_array.write_value(uris))
            await source._disconnect()

    model = tank_model(STEP).plant
    asyncio.run(read(opcua_source.OpcUaSource(model, load_connection(file, model), None, Calendar(SECOND))))


@contextmanager
def command(*words):
    port = free_port()
    words = [sys.executable, "-m", "stgraph", "serve", *words, "--no-publish", "--port", port]
    with subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Dashboard" in line for line in process.stderr)
            yield process, Api(f"http://127.0.0.1:{port}")
        finally:
            process.kill()


def test_no_row_is_lost_or_doubled_when_it_is_killed(file, tmp_path):
    tank_model(STEP).save(tmp_path / "model")
    record, shown = tmp_path / "live.sqlite", {}

    def watch(api):
        count = len(shown) + 4

        def enough(state):
            if not state["stale"]:
                shown[state["time"]] = state["sensors"]["level"]["raw"]
            return len(shown) >= count

        api.until(enough)

    for ending, code in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)):
        with command(tmp_path / "model", "--opcua", file, "--record", record) as (process, api):
            watch(api)
            process.send_signal(ending)
            assert process.wait(timeout=120) == code
    level = query(record, "SELECT time, raw FROM readings WHERE sensor = 'level'").set_index("time").raw
    assert level.index.is_unique
    np.testing.assert_array_equal(level[list(shown)], np.array(list(shown.values()), float))
    rows = query(record, "SELECT at, count(*) AS cells FROM rows JOIN cells USING (at) GROUP BY at")
    assert len(rows) == len(query(record, "SELECT at FROM rows"))
    assert set(rows.cells) == {4}
    assert not (np.diff(rows["at"]) % (SECOND // 4)).any()


def test_a_short_break_is_filled_with_blank_rows(tmp_path):
    data, record = steady_rows(30), tmp_path / "live.sqlite"
    with scripted(tmp_path, data, goal=None, first=1) as live:
        del live.source.rows[3:6]
        live.source.allowed = 5
        eventually(lambda: live.service.rows == 8)
    found = query(record, "SELECT quality FROM readings WHERE sensor = 'level' ORDER BY time")
    assert list(found.quality) == ["good"] * 3 + ["missing"] * 3 + ["good"] * 2


def test_the_results_are_published_to_those_with_the_token(identity, tmp_path):
    async def connect(url, password, encrypted=True):
        client = Client(url, timeout=60)
        if encrypted:
            own = as_der(identity.certificate)
            await client.set_security(SecurityPolicyBasic256Sha256, own, identity.key(), server_certificate=own)
        if password:
            client.set_user("admin")
            client.set_password(password)
        await client.connect()
        return client

    async def check(live):
        for password, encrypted in ((None, True), ("not the token", True), (TOKEN, False)):
            with pytest.raises(ua.UaError):
                await connect(live.addresses.opcua, password, encrypted)
        client = await connect(live.addresses.opcua, TOKEN)
        space = await client.get_namespace_index("urn:stgraph:results")

        async def read(name, status):
            node = client.get_node(ua.NodeId(name, space))
            async with asyncio.timeout(120):
                while (data := await node.read_data_value(raise_on_bad_status=False)).StatusCode.value != status:
                    await asyncio.sleep(0.05)
            return data.Value.Value

        state = Api(live.api.url, TOKEN, identity.certificate).state()
        assert await read("Sensors/level/Upper", ua.StatusCodes.Good) == state["forecasts"]["level"]["upper"]
        assert await read("Advice/Setpoints/valve", ua.StatusCodes.Good) == pytest.approx(52)
        with pytest.raises(ua.UaStatusCodeError):
            await client.get_node(ua.NodeId("Advice/Setpoints/valve", space)).write_value(60.0)
        live.source.problem = "the link is down"
        assert await read("Sensors/valve/Value", ua.StatusCodes.UncertainLastUsableValue) == 50
        await read("Advice/Setpoints/valve", ua.StatusCodes.BadNoData)
        assert await read("Stale", ua.StatusCodes.Good) is True
        await client.disconnect()

    with scripted(tmp_path, token=TOKEN, identity=identity, opcua_port=0) as live:
        asyncio.run(check(live))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("url: opc.tcp://me:hunter2@127.0.0.1:1", "line 1: url: leave the user and password out"),
        ("url: opc.tcp://127.0.0.1:1\npassword: hunter2", "line 2: password: it does not go in this file"),
        ("url: 127.0.0.1", "opc.tcp://HOST:PORT"),
        ("url: opc.tcp://plc.example:1\nuser: me", "could be read on the network"),
        ("url: opc.tcp://127.0.0.1:1\ncertificate: a.pem", "needs certificate, private_key, server_certificate"),
        ("url: opc.tcp://127.0.0.1:1\nnodes:\n  levl: ns=2;s=L", "line 3: .* did you mean 'level'"),
        ("url: opc.tcp://127.0.0.1:1\nnodes:\n  level: Tank.Level", "is not a node"),
        ("url: opc.tcp://127.0.0.1:1\nnodes:\n  level: ns=70000;s=L", "is not a node"),
        ("url: opc.tcp://127.0.0.1:1\nnodes:\n  level: ns=2;s=L", "'outlet_temp' has no node"),
    ],
)
def test_mistakes_in_the_connection_file(tmp_path, text, message):
    (tmp_path / "opcua.yaml").write_text(text)
    with pytest.raises(stgraph.StgraphError, match=message) as raised:
        load_connection(tmp_path / "opcua.yaml", tank_model().plant)
    assert "hunter2" not in str(raised.value)


def test_it_stops_even_if_the_source_swallows_a_cancellation(tmp_path, monkeypatch):
    async def stubborn(*_):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(600)
        await asyncio.sleep(600)

    monkeypatch.setattr("stgraph.live.running._work", stubborn)
    monkeypatch.setattr("stgraph.live.running.GRACE", 0.01)
    stop = Event()
    options = {"record": tmp_path / "live.sqlite", "port": 0, "opcua_port": None, "stop": stop}
    rows = stgraph.serve(tank_model(), data=steady_rows(30), ready=lambda _: Timer(0.3, stop.set).start(), **options)
    assert rows == 0
