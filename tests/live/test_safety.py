import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stgraph
from stgraph.live.access import TOKEN as VARIABLE
from stgraph.live.access import Access
from stgraph.live.certificates import Identity
from stgraph.live.reading import Quality
from stgraph.live.sources import WriteUnknown
from tests.services import GOAL, TOKEN, Api, query, scripted, steady_rows, tank_model


@pytest.fixture
def live(tmp_path):
    with scripted(tmp_path) as live:
        yield live


def states(live):
    return list(query(live.record, "SELECT state FROM advice ORDER BY at").state)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_no_address_but_loopback_without_a_token(host, monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    with pytest.raises(stgraph.StgraphError, match="needs a token"):
        stgraph.serve("no-such-model", simulate="sinter", host=host)


def test_a_token_is_long_and_stays_out_of_sight(monkeypatch):
    monkeypatch.setenv(VARIABLE, "short")
    with pytest.raises(stgraph.StgraphError, match="at least 16"):
        Access()
    monkeypatch.setenv(VARIABLE, TOKEN)
    assert Access().admits(TOKEN)
    assert TOKEN not in repr(Access())


def test_off_loopback_a_certificate_is_made_with_a_private_key(tmp_path):
    assert Access(token=TOKEN).encrypted(tmp_path / "live.sqlite").identity is None
    identity = Access("192.0.2.1", token=TOKEN).encrypted(tmp_path / "live.sqlite").identity
    assert identity.key()
    assert identity.private_key.stat().st_mode & 0o077 == 0


def test_nothing_is_written_until_it_is_confirmed_and_then_once(live):
    live.advance(3)
    advice = live.api.state()["advice"]
    assert advice["moves"] == [{"control": "valve", "from": 50, "to": pytest.approx(52), "writes": True}]
    assert live.source.written == []
    with ThreadPoolExecutor(4) as pool:
        codes = pool.map(lambda _: Api(live.api.url).answer(advice, "confirm").status_code, range(4))
    assert sorted(codes) == [200, 409, 409, 409]
    assert live.source.written == [{"valve": pytest.approx(52)}]
    assert states(live) == ["written"]


def test_a_write_without_an_answer_blocks_advice_until_it_can_no_longer_be_on_its_way(live):
    async def unanswered(setpoints):
        raise WriteUnknown("no answer")

    live.source.write = unanswered
    answer = live.api.answer(live.api.state()["advice"], "confirm")
    assert (answer.status_code, answer.json()["state"]) == (409, "unknown")
    live.advance(2)
    assert "No new advice until the write of valve = 52 has been read back" in live.api.state()["advice"]["note"]
    assert states(live) == ["unknown"]
    live.clock += 21
    live.advance()
    assert states(live) == ["unknown", "pending"]
    assert live.api.state()["decisions"][0]["note"] == "read back not as sent: valve = 50"


def test_advice_to_move_is_not_shown_as_advice_to_hold_while_the_setpoint_is_read(live):
    read, shown = live.source.setpoints, []

    async def slow(controls):
        shown.append((await asyncio.to_thread(live.api.state))["advice"]["state"])
        return await read(controls)

    live.source.setpoints = slow
    live.clock += 3600
    live.advance()
    assert (shown, live.api.state()["advice"]["state"]) == (["none"], "pending")


def test_a_tag_that_is_not_switched_on_is_never_written(tmp_path):
    with scripted(tmp_path, write=()) as live:
        assert live.api.answer(live.api.state()["advice"], "confirm").json()["state"] == "confirmed"
        assert live.source.written == []


def cancel(live, advice):
    assert live.api.answer(advice, "cancel").json()["state"] == "cancelled"
    live.advance()


def wait_too_long(live, advice):
    live.clock += 61


def lose_the_link(live, advice):
    live.source.problem = "the link is down"
    live.api.state()
    live.source.problem = None


def move_it_by_hand(live, advice):
    live.source.standing["valve"] = 51


def let_the_plant_move_on(live, advice):
    live.advance(25)


@pytest.mark.parametrize(
    ("meanwhile", "state"),
    [
        (cancel, "cancelled"),
        (wait_too_long, "expired"),
        (lose_the_link, "expired"),
        (move_it_by_hand, "failed"),
        (let_the_plant_move_on, "withdrawn"),
    ],
)
def test_advice_that_is_no_longer_fresh_cannot_be_confirmed(tmp_path, meanwhile, state):
    rows = steady_rows()
    rows.loc[35:, "valve"] = 56.0
    rows.loc[37:, "level"] += 12 * (1 - 0.5 ** np.arange(1, 164))
    with scripted(tmp_path, rows) as live:
        advice = live.api.state()["advice"]
        meanwhile(live, advice)
        assert live.api.answer(advice, "confirm").status_code == 409
        assert live.source.written == []
        assert states(live)[0] == state


def test_no_advice_is_offered_beyond_max_change_from_where_the_setpoint_stands(live):
    live.source.standing["valve"], live.clock = 60, 100
    live.advance()
    assert "max_change" in live.api.state()["advice"]["note"]


def test_a_setpoint_is_not_taken_out_of_its_range_by_a_row_that_lags_behind_it(tmp_path):
    with scripted(tmp_path, steady_rows().assign(valve=68.0)) as live:
        live.source.standing["valve"], live.clock = 65, 100
        live.advance()
        assert live.service.latest.advice.setpoints == {"valve": 66}
        assert "from its range" in live.api.state()["advice"]["note"]
        live.source.standing["valve"] = 68
        live.advance()
        assert live.api.state()["advice"]["moves"][0]["to"] == 66


@pytest.mark.parametrize(
    ("valve", "max_change", "written"), [(49.7, 2, [52]), (50, 1.6, [51]), (50, 0.6, []), (48.3, 2, [])]
)
def test_a_setpoint_of_whole_numbers_is_offered_one_within_its_limits(tmp_path, valve, max_change, written):
    with scripted(tmp_path, steady_rows().assign(valve=valve), model=tank_model(max_change=max_change)) as live:
        live.source.is_whole, live.clock = lambda control: True, 100
        live.advance()
        advice = live.api.state()["advice"]
        assert [move["to"] for move in advice["moves"]] == written
        live.api.answer(advice, "confirm")
        assert [each["valve"] for each in live.source.written] == written


def test_a_row_that_arrives_while_the_setpoint_is_read_again_can_still_stop_the_write(live):
    advice, read = live.api.state()["advice"], live.source.setpoints
    live.source.rows[1].quality[2] = Quality.BAD

    async def slowly(controls):
        live.source.allowed += 1
        while live.service.rows < live.source.allowed:
            await asyncio.sleep(0.01)
        return await read(controls)

    live.source.setpoints = slowly
    assert live.api.answer(advice, "confirm").json()["error"] == "nothing was written: the reading of level is bad"
    assert live.source.written == []


def test_a_failed_sensor_does_not_move_the_advice(tmp_path):
    outcomes = {}
    for spike in (0, 90):
        rows = steady_rows()
        rows.loc[30, "inlet_temp"] += spike
        with scripted(tmp_path / str(spike), rows) as live:
            live.advance()
            assert live.api.state()["doubted"] == ["inlet_temp"] * bool(spike)
            step = live.service.latest
            outcomes[spike] = step.advice.held["level"].to_numpy(), step.forecast[:, 0]
    advised, forecast = abs(np.subtract(outcomes[90], outcomes[0])).max(axis=1)
    assert max(advised, forecast) < 0.05


def test_no_advice_rests_on_a_goal_that_cannot_be_read(live):
    live.source.rows[1].quality[2] = Quality.BAD
    live.advance()
    assert live.api.state()["advice"]["note"] == "the reading of level is bad"
    assert states(live) == ["withdrawn"]


def test_no_advice_rests_on_a_goal_that_is_overdue_in_the_service_or_for_a_file(tmp_path):
    rows = steady_rows()
    rows.loc[30:36, "level"] = np.nan
    with scripted(tmp_path, rows) as live:
        live.advance(3)
        assert live.api.state()["advice"]["state"] == "pending"
        live.advance()
        state = live.api.state()
        assert state["advice"]["note"] == "the last reading of level is 4 min old, and the next is overdue"
        assert (state["sensors"]["level"]["old"], state["sensors"]["level"]["age_seconds"]) == (True, 240)
        live.advance(4)
        assert live.api.state()["advice"]["state"] == "pending"
    with pytest.raises(stgraph.StgraphError, match="is 4 min old"):
        tank_model().advise(rows[:34], GOAL)


def test_a_confirmation_is_written_within_ten_seconds_of_the_state_that_was_seen_or_never(live):
    state, read = live.api.state(), live.source.setpoints
    advice, seen = state["advice"], {"seen": state["clock"]}
    live.clock += 10.1
    for late in (seen, {"seen": live.clock + 1}, {"seen": "nan"}):
        assert live.api.answer(advice, "confirm", params=late).json() == {"error": "the confirmation arrived too late"}
    assert live.api.request("GET", f"api/advice/{advice['id']}").json()["state"] == "pending"

    async def slowly(controls):
        live.clock += 10.1
        return await read(controls)

    live.source.setpoints = slowly
    answer = live.api.answer(advice, "confirm", params={"seen": live.clock})
    assert answer.json() == {"state": "failed", "error": "nothing was written: it could not be done within 10 s"}
    assert live.source.written == []
    assert live.api.request("GET", "api/advice/guessed").status_code == 404


def test_another_page_can_neither_read_nor_confirm(live):
    advice, port = live.api.state()["advice"], live.api.url.rpartition(":")[2]
    rebound = {"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"}
    for headers in (rebound, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert live.api.answer(advice, "confirm", headers=headers).status_code == 403
    assert live.api.request("GET", "api/state", headers=rebound).status_code == 403
    assert live.api.request("GET", f"api/advice/{advice['id']}/confirm").status_code == 405
    assert live.api.answer({"id": "guessed"}, "confirm").status_code == 409
    assert live.source.written == []
    assert live.api.answer(advice, "confirm", headers={"Origin": live.api.url}).status_code == 200


def test_with_a_token_and_a_certificate(tmp_path):
    identity = Identity(tmp_path / "own.pem", tmp_path / "key.pem").ensure("127.0.0.1")
    with scripted(tmp_path, token=TOKEN, identity=identity) as live:
        assert live.api.url.startswith("https://")
        advice = Api(live.api.url, TOKEN, identity.certificate).state()["advice"]
        for token in (None, TOKEN + "x"):
            stranger = Api(live.api.url, token, identity.certificate)
            assert stranger.answer(advice, "confirm").status_code == 401
            for path in ("api/state", "api/plant", "api/drawing", "api/decisions", "api/trend?sensor=level"):
                assert stranger.request("GET", path).status_code == 401
            stranger.session.close()
        assert live.source.written == []
    assert TOKEN.encode() not in live.record.read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give one source"),
        ({"data": "x.csv", "write": "valve", "goals": GOAL}, "a replay has no setpoints"),
        ({"opcua": "x.yaml", "write": "valve"}, "needs a --goal"),
        ({"opcua": "x.yaml", "move": "valve", "write": "level", "goals": GOAL}, "moves no such control"),
        ({"opcua": "x.yaml"}, "the path of a connection file"),
        ({"data": "x.csv", "pace": "quick"}, "--pace: 'quick' is not a duration"),
        ({"simulate": "sinter"}, "step of 5min"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(options, message, tmp_path):
    with pytest.raises(stgraph.StgraphError, match=message):
        stgraph.serve(tank_model(), record=tmp_path / "live.sqlite", port=0, opcua_port=None, **options)
    assert not list(tmp_path.iterdir())
