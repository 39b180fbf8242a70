"""The dashboard in a browser. A page takes a second or two to load, so each test follows a whole story."""

import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import stgraph
from stgraph.errors import StgraphError
from stgraph.live import running
from stgraph.live.reading import Quality
from stgraph.live.sources import WriteUnknown
from stgraph.plant.fields import parse_duration
from tests.browser import needs_browser
from tests.plants import tank, tank_history
from tests.services import TOKEN, later_rows, query, scripted, steady_rows

pytestmark = needs_browser
CONFIRM = "**/confirm?*"
COLOURED = """() => [...document.querySelectorAll("body *")].filter((element) => {
  const { color, backgroundColor, fill, stroke } = getComputedStyle(element);
  const channels = [color, backgroundColor, fill, stroke].map((each) => each.match(/\\d+/g)?.slice(0, 3) ?? [0]);
  return element.checkVisibility() && channels.some((rgb) => Math.max(...rgb) - Math.min(...rgb) > 40);
}).length"""


def line(page, chart, name):
    """The points of a line as Plotly was given them, once it is there."""
    find = """([chart, name]) => document.querySelector(chart + ":not([aria-busy=true])")?.data
        ?.filter((trace) => trace.name === name).map(({ x, y, text }) => ({ x, y, text }))[0]"""
    return pd.DataFrame(page.wait_for_function(find, arg=[chart, name]).json_value())


def advance(page, live, rows=1):
    """Also waits until the page shows the last row: it is a poll behind, and earlier rows may read the same."""
    live.advance(rows)
    expect(page.locator("#time")).to_contain_text(f"{live.service.latest.time:%Y-%m-%d %H:%M}")


def new_advice(page, live):
    live.clock += 61
    advance(page, live)
    expect(page.locator("#advice-state")).to_have_text("Waiting for you")
    expect(page.locator("#validity")).to_contain_text(f"{live.service.latest.time}")
    return page.locator("#confirm")


def test_advice_stays_current_and_goes_with_its_grounds(page, tmp_path):
    rows, asked, refused = steady_rows(), [], []
    rows.loc[30:, "level"] -= 0.05 * np.arange(170)
    rows.loc[36:45, "level"] = np.nan
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: "Content Security" in message.text and refused.append(message.text))
    with scripted(tmp_path, rows) as live:
        page.goto(live.api.url)
        expect(page.locator("#concerns li").first).to_contain_text(re.compile(r"High.*level is 9\.8 under its goal"))
        expect(page.locator("#moves")).to_contain_text("50 → 52 %")
        months = "async (seconds) => (await import('./shared/format.js')).duration(seconds)"
        assert page.evaluate(months, parse_duration("3mo").total_seconds()) == "3 mo"
        first = live.api.state()["advice"]

        advance(page, live, 5)
        advice = live.api.state()["advice"]
        assert (advice["id"], advice["moves"]) == (first["id"], first["moves"])
        assert advice["reason"] == live.service.latest.advice.reason != first["reason"]
        expect(page.locator("#advice-note")).to_contain_text(advice["reason"])
        plan = line(page, "#outcomes .compact", "with the plan")
        assert (plan.x[0], list(plan.y)) == ("2024-04-01T00:35:00.000", advice["outcomes"][0]["expected"])

        advance(page, live, 11)
        expect(page.locator("#concerns li").first).to_contain_text("level has had no new reading for 10 min")
        expect(page.locator(".chip[data-sensor=level]")).to_have_attribute("data-status", "old")
        expect(page.locator(".target").first).to_contain_text("10 min old, overdue")
        expect(page.locator("#advice-state")).to_have_text("No advice")

        advance(page, live, 2)
        expect(page.locator("#confirm")).to_be_visible()
        live.source.problem = "the link is down"
        expect(page.locator("#banner")).to_contain_text("the link is down")
        expect(page.locator("#moves")).to_be_empty()
        live.source.problem = None
        new_advice(page, live)
    expect(page.locator("#banner")).to_contain_text("the service does not answer")
    assert page.inner_text("#advice").split() == ["Advice", "No", "advice", "the", "service", "does", "not", "answer"]
    expect(page.locator(".chip[data-status=stale]")).to_have_count(4)
    assert "forecast" not in page.evaluate("document.querySelector('.target .compact').data.map(({ name }) => name)")
    assert all(url.startswith(live.api.url) for url in asked)
    assert not refused


def test_every_answer_has_an_outcome_whatever_is_lost(page, tmp_path, monkeypatch):
    async def fails(error, setpoints):
        raise error

    monkeypatch.setattr(running, "READ_BACK", 0.2)
    page.clock.set_system_time("1999-01-01")
    answer, latest, held = page.locator("#answer"), page.locator("#decisions li").first, []
    with scripted(tmp_path) as live:
        page.goto(live.api.url)
        advance(page, live, 2)
        page.click("#cancel")
        expect(latest).to_contain_text(re.compile(r"Cancelled 2024-04-01 00:31:00.*valve: 50 → 52 %.*from 127"))

        # The request is held up, and arrives after the operator has been told that it never will.
        page.route(CONFIRM, lambda route: held.append(route), times=1)
        new_advice(page, live).click()
        expect(answer).to_contain_text("If it does within 10 s, it is still written")
        expect(page.locator("#confirm")).to_be_disabled()
        live.clock += 11
        expect(page.locator("#validity")).to_contain_text("49 s left")
        expect(answer).to_contain_text("Not written")
        with page.expect_response(CONFIRM) as late:
            held[0].continue_()
        assert (late.value.status, live.source.written) == (409, [])

        # The request arrives, and its reply is lost.
        page.route(CONFIRM, lambda route: (route.fetch(), route.abort()), times=1)
        page.dblclick("#confirm")
        expect(answer).to_contain_text("Writtenvalve = 52")
        assert live.source.written == [{"valve": pytest.approx(52)}]

        live.source.write = partial(fails, StgraphError("valve was refused (BadLocked)"))
        new_advice(page, live).click()
        expect(latest).to_contain_text(re.compile(r"Failed.*valve was refused \(BadLocked\)"))
        expect(answer).to_contain_text("valve was refused (BadLocked)")

        # The plant does not reply. The setpoint is read back without waiting for a row.
        live.source.write = partial(fails, WriteUnknown("valve may or may not have been written"))
        new_advice(page, live).click()
        expect(answer).to_contain_text("Outcome unknown")
        expect(page.locator("#concerns")).to_contain_text("No new advice until")
        live.source.standing["valve"] = live.service.approvals.proposal.moves["valve"]
        expect(answer).to_contain_text("read back as sent: valve = 52")
        live.source.standing["valve"] = 50.0

        # Another operator confirms while this one's Cancel is on its way.
        del live.source.write
        page.route("**/cancel?*", lambda route: held.append(route), times=1)
        new_advice(page, live)
        page.click("#cancel")
        live.api.answer(live.api.state()["advice"], "confirm")
        expect(answer).to_contain_text("Not cancelledit had been confirmed already. Written: valve = 52")

        for _ in range(5):
            live.clock += 61
            live.advance()
            live.api.answer(live.api.state()["advice"], "cancel")
        page.click("#more-decisions")
        expect(page.locator("#decisions li")).to_have_count(10)

        # The service stops while a request is on its way, and starts again.
        page.route(CONFIRM, lambda route: route.abort(), times=1)
        new_advice(page, live).click()
    expect(answer).to_contain_text("Check the setpoint in the control system")
    with scripted(tmp_path, first=30 + live.source.allowed, port=int(live.api.url.rpartition(":")[2])) as again:
        expect(answer).to_contain_text("Not writtenthe advice was expired: the service stopped")
        page.reload()
        expect(answer).to_contain_text("Not writtenthe advice was expired: the service stopped")
        assert again.source.written == []

        # A tab that was frozen, or a machine that slept, wakes before the service has answered.
        expect(page.locator("#confirm")).to_be_visible()
        wake = "document.dispatchEvent(new Event('visibilitychange')); document.getElementById('advice').innerText"
        assert "No advice" in page.evaluate(f"const now = Date.now(); Date.now = () => now + 6000; {wake}")
    assert list(query(live.record, "SELECT state FROM advice ORDER BY at").state[:4]) == [
        *("cancelled", "written", "failed", "unknown")
    ]


def test_on_a_small_screen_by_keyboard_with_awkward_names_a_break_and_a_fault(page, tmp_path):
    name = '<b id=injected>T & "1"</b> Strand1.Cooler.Outlet.PV'
    edges = [{"from": "valve", "to": "level", "lag": "2min"}]
    stages = {"feed": ["valve", "inlet_temp"], "tank": ["level", name]}
    sensors = {"level": {"unit": "cm", "spec": [60, 140]}, "inlet_temp": {"valid": [0, 200]}}
    plant = tank(stages=stages, targets=["level", name], edges=edges, sensors=sensors, data={"zone": "Asia/Kolkata"})
    model = stgraph.train(plant, tank_history().rename(columns={"outlet_temp": name}), "ridge")
    rows = later_rows(80).rename(columns={"outlet_temp": name})
    rows.loc[36:, "time"] += pd.Timedelta("30h")
    rows.loc[52:, name] += 4
    page.set_viewport_size({"width": 1024, "height": 768})
    with scripted(tmp_path, rows, model=model, goal=None, token=TOKEN) as live:
        live.source.rows[16].raw[1], live.source.rows[16].quality[1] = 250, Quality.INVALID
        page.goto(live.api.url)
        for token, shown in (("not the token", "#refused"), (TOKEN, "main")):
            page.fill("#token", token)
            page.press("#token", "Enter")
            expect(page.locator(shown)).to_be_visible()
        expect(page.locator("#calm")).to_have_text("Nothing needs attention.")
        expect(page.locator("#time")).to_have_text("as of 2024-04-01 00:29:00 Asia/Kolkata")
        expect(page.locator(".target").first).to_contain_text(re.compile("spec 60 to 140.*chance off spec under 1%"))
        assert list(line(page, ".target .compact", "forecast").y) == live.api.state()["forecasts"]["level"]["forecast"]
        names, lines = (page.locator(f".target:first-child {part}") for part in (".annotation", ".shapelayer path"))
        expect(names).to_have_text(["spec", "spec"])
        right_end = max(box["x"] + box["width"] for box in (each.bounding_box() for each in lines.all()))
        assert all(each.bounding_box()["x"] > right_end - 2 for each in names.all())
        expect(page.locator(".chip").last).to_contain_text(name)
        page.evaluate("document.activeElement.blur()")
        assert page.evaluate(COLOURED) == 0

        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator(".chip:focus").count():
                break
        page.keyboard.press("ArrowRight")
        advance(page, live, 20)
        expect(page.locator("#time")).to_contain_text("2024-04-02 06:49")
        expect(page.locator(".chip[data-sensor=inlet_temp]")).to_be_focused()
        expect(page.locator(":focus")).to_have_css("outline-style", "solid")
        page.keyboard.press("Enter")
        raw = line(page, "#trend", "raw, not believed").dropna()
        assert (list(raw.x), list(raw.text)) == (["2024-04-02T06:45:00.000"], ["250, outside its valid range"])
        page.press("#spans :text('All')", "Enter")
        whole = line(page, "#trend", "value")
        assert list(whole.x[whole.y.isna()]) == ["2024-04-01T00:35:00.000"]
        assert list(whole.x[[0, 8]]) == ["2024-04-01T00:29:00.000", "2024-04-02T06:36:00.000"]
        page.fill("#since", "2024-04-01T00:30")
        page.fill("#until", "2024-04-01T00:33")
        page.press("#until", "Enter")
        assert list(line(page, "#trend", "value").y) == list(rows.inlet_temp[30:34])
        expect(page.locator("#drivers tr", has_text=name)).to_contain_text(re.compile(r"\+ raises[45](\.\d)? min"))
        page.keyboard.press("Escape")
        expect(page.locator(".chip[data-sensor=inlet_temp]")).to_be_focused()

        page.press(".target > button >> nth=1", "Enter")
        expect(page.locator("#contributions button").first).to_contain_text("how inlet_temp has moved")
        why = live.api.request("GET", "api/explanation", params={"sensor": name}).json()
        change = live.api.state()["forecasts"][name]["forecast"][why["step"] - 1] - rows[name][49]
        assert sum(part["amount"] for part in why["contributions"]) == pytest.approx(change) == why["change"]

        advance(page, live, 22)
        event = page.locator("#alarms button", has_text=name).first
        expect(event).to_contain_text(re.compile("high by.*still standing"))
        expect(page.locator("#concerns")).to_contain_text(name)
        event.press("Enter")
        expect(page.locator("#suspects [aria-pressed=true]")).to_have_text(name)
        page.wait_for_function("() => document.getElementById('trend').data.some(({ name }) => name === 'event')")
        assert page.locator("#injected").count() == 0
        assert page.evaluate(COLOURED) > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 1024
        boxes = page.locator(".chip text").evaluate_all("(all) => all.map((text) => text.getBoundingClientRect())")
        assert all(label["right"] <= value["left"] for label, value in zip(boxes[1::3], boxes[2::3], strict=True))
        assert min(value["height"] for value in boxes[2::3]) >= 12


@contextmanager
def other_site(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_another_page_cannot_frame_it_or_confirm_even_if_it_knows_the_advice(page, tmp_path):
    with scripted(tmp_path) as live, other_site(tmp_path) as site:
        confirm = f"{live.api.url}/api/advice/{live.api.state()['advice']['id']}/confirm"
        (tmp_path / "index.html").write_text(
            f'<iframe src="{live.api.url}"></iframe><form method=post action="{confirm}">'
        )
        page.goto(site)
        assert page.frames[1].locator("#confirm").count() == 0
        page.evaluate("url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => null)", confirm)
        with page.expect_response(confirm) as answer:
            page.evaluate("document.forms[0].submit()")
        assert answer.value.status == 403
        assert live.source.written == []
        assert live.api.state()["advice"]["state"] == "pending"
