"""The pages as a reader uses them, in Chromium, on a plant whose tags are long and look like markup."""

import re
from io import BytesIO
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

import stgraph
from stgraph.formatting import duration, number
from stgraph.plant.description import PlantFile
from stgraph.report.explorer import ExplorerSettings
from tests.browser import PATIENCE, needs_browser
from tests.plants import tank_history

pytestmark = needs_browser
LONG = "Site.Area1.Line2.Stage1.Output.Measurement{}.Gauge.Thickness.Filtered.Value.U.Actual"
NAMES = {
    "valve": '</script><img src=x id="injected">',
    "inlet_temp": LONG.format(0),
    "level": r"<b>%{y}</b> $\bad{$ & 'a'",
    "outlet_temp": LONG.format(10),
}
VALVE, INLET, LEVEL, OUTLET = NAMES.values()
UNIT, ZONE, MISS, SPIKE = "<i>m", "Europe/Berlin", 1100, 700
PLANT = {
    "name": "<u>tank</u>",
    "step": "1min",
    "window": 8,
    "horizon": 6,
    "data": {"zone": ZONE},
    "stages": {"<u>$a$": [VALVE, INLET], "tank": [LEVEL, OUTLET]},
    "targets": [OUTLET, LEVEL],
    "controls": [VALVE],
    "edges": [{"from": VALVE, "to": LEVEL, "lag": "2min"}, {"from": INLET, "to": OUTLET, "lag": "12min"}],
    "sensors": {LEVEL: {"unit": UNIT}},
}
HISTORY = tank_history(1200).rename(columns=NAMES).assign(**{OUTLET: lambda table: table[OUTLET] + 335_000})
HISTORY.loc[MISS, LEVEL] += 40


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    HISTORY.to_csv(folder / "export.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def result(folder):
    models = {"last": "last", "ridge": "ridge", "twin": "ridge", "broken": "tests.faulty_models:Crashes"}
    return stgraph.benchmark(PlantFile.parse(PLANT), folder / "export.csv", models, stress=True, out=folder / "bench")


@pytest.fixture(scope="module")
def watched(result):
    """A large fault, a spike, and a silence that outlasts its estimates."""
    data = HISTORY.copy()
    data.loc[200:230, INLET] += 3 * np.arange(31)
    data.loc[205:235, OUTLET] += 5 * np.arange(31)
    data.loc[SPIKE, LEVEL] = 9e9
    data.loc[800:1150, OUTLET] = np.nan
    return result.models["ridge"].monitor(data)


@pytest.fixture(scope="module")
def pages(browser, folder, result, watched):
    """Each is opened once, in a zone that is not the plant's. None may fail or ask for anything."""
    result.models["ridge"].graph(HISTORY[:1000], folder / "graph", refit=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stgraph.report.explorer.EXPLORER", ExplorerSettings(values=1, fewest_rows=300, margin=20))
        watched.report(folder / "watched.html")
    files = {"benchmark": "bench/report.html", "graph": "graph/report.html", "monitoring": "watched.html"}
    context, errors, asked, opened = browser.new_context(timezone_id="America/Chicago"), [], [], {}
    context.set_default_timeout(PATIENCE)
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: asked.append(request.url))
    for name, file in files.items():
        opened[name] = context.new_page()
        opened[name].goto((folder / file).as_uri())
        expect(opened[name].locator("body")).not_to_have_attribute("aria-busy", "true")
    yield opened
    assert not errors
    assert {url for url in asked if not url.startswith(("data:", "blob:"))} == {
        (folder / f).as_uri() for f in files.values()
    }


def trend(page, title):
    return page.locator(".explorer").first.locator(".trends figure", has_text=title).locator(".js-plotly-plot")


def drawn(chart, name):
    """A line's hover texts by time."""
    traces = chart.evaluate("chart => chart.data.map(({name, x, text}) => ({name, x, text}))")
    trace = next(trace for trace in traces if trace["name"] == name)
    return pd.Series(trace["text"], pd.to_datetime(trace["x"])).loc[lambda texts: ~texts.str.startswith("–")]


def shown_range(chart):
    return pd.to_datetime(chart.evaluate("chart => chart.layout.xaxis.range"), format="ISO8601")


def test_a_benchmark_opens_with_a_tie_the_error_in_plant_units_and_its_data(pages, result):
    summary, header = (pages["benchmark"].inner_text(part) for part in ("#summary", "header"))
    mae = result.by_sensor.query("model == 'ridge' and sensor == @LEVEL")["mae"].item()
    assert summary.startswith("ridge ties with twin")
    assert "wins" not in summary
    assert f"{LEVEL}: {mae:.3g} {UNIT} on average" in summary
    assert "broken failed" in summary
    assert all(text in header for text in ("export.csv", "2024-03-01 00:00 to 2024-03-01 19:59", ZONE, "<u>tank</u>"))


def test_the_worst_miss_is_found_and_leads_to_its_forecast(pages, result):
    page, time = pages["benchmark"], HISTORY["time"][MISS]
    backtest = (
        result.models["ridge"].backtest(HISTORY, since="2024-03-01T16:00").query("step == 6 and sensor == @LEVEL")
    )
    worst = backtest.loc[(backtest["forecast"] - backtest["actual"]).abs().idxmax()]
    assert worst["time"].tz_localize(None) == time
    page.select_option("[name=series]", index=0)
    expect(trend(page, OUTLET)).to_be_visible()
    page.locator("#misses tbody tr").first.locator("td").last.click()
    expect(chart := trend(page, LEVEL)).to_be_visible()
    start, end = shown_range(chart)
    assert start < time < end < start + pd.Timedelta("3h")
    for name, value in {"measured": worst["actual"], "forecast": worst["forecast"]}.items():
        assert float(drawn(chart, name)[time].split()[0]) == pytest.approx(value, abs=0.01)


def test_the_reader_chooses_any_sensor_and_time_zooms_and_hovers(pages):
    page = pages["benchmark"]
    page.select_option("[name=series]", label=OUTLET)
    expect(chart := trend(page, OUTLET)).to_be_visible()
    page.click("[name=all]")
    measured = drawn(chart, "measured").astype(float)
    np.testing.assert_allclose(measured, HISTORY.set_index("time")[OUTLET][960:], atol=0.51, rtol=0)
    assert re.fullmatch(r"335\d\d\d(\.\d+)?", chart.locator(".ytick").first.text_content())
    page.fill("[name=from]", "2024-03-01T17:00")
    page.fill("[name=to]", "2024-03-01T18:00")
    assert shown_range(chart).tolist() == [pd.Timestamp("2024-03-01 17:00"), pd.Timestamp("2024-03-01 18:00")]

    chart.scroll_into_view_if_needed()
    box = chart.locator(".nsewdrag").first.bounding_box()
    left, middle = (box["x"] + share * box["width"] for share in (0.25, 0.5))
    page.mouse.move(left, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(middle, box["y"] + 50, steps=2)
    page.mouse.up()
    expect(page.locator("[name=from]")).to_have_value(re.compile("T17:1[45]"))
    page.select_option("[name=series]", label=LEVEL)
    expect(chart := trend(page, LEVEL)).to_be_visible()
    chart.hover()
    expect(chart.locator(".hoverlayer")).to_contain_text(re.compile(rf"2024-03-01 17:2.*measured : [\d.]+ {UNIT}"))


def test_the_largest_event_opens_close_up_in_full(pages, watched):
    page = pages["monitoring"]
    expect(page.locator("#event-list tbody tr")).to_have_count(len(watched.events))
    page.click("#readings [name=all]")
    event = watched.events.loc[watched.events["peak"].idxmax()]
    start, suspect = event["start"].tz_localize(None), event["suspects"][0]
    page.locator("#event-list tbody tr", has_text=f"{start:%Y-%m-%d %H:%M}").filter(has_text=suspect).first.click()
    expect(page.locator("#readings [name=from]")).not_to_have_value("2024-03-01T00:00")
    chart = trend(page, suspect)
    assert start - pd.Timedelta("2h") < shown_range(chart)[0] < start
    readings = watched.readings.query("sensor == @suspect").set_index("time").tz_localize(None)
    near = readings[start - pd.Timedelta("15min") : start + pd.Timedelta("15min")].query("status != 'missing'")
    values = drawn(chart, "value").str.extract(r"([\d.]+)")[0].astype(float)
    np.testing.assert_allclose(values[near.index], near["value"], rtol=1e-4)


def test_a_click_on_the_overview_opens_the_event_there(pages):
    page = pages["monitoring"]
    page.click("#readings [name=all]")
    area = page.locator(".overview .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.click(box["x"] + box["width"] * 950 / len(HISTORY), box["y"] + 20)
    expect(page.locator("#readings .trends figcaption").first).to_have_text(OUTLET)  # which is silent then


def test_a_thinned_series_keeps_its_spike_raw_against_corrected(pages):
    page, time = pages["monitoring"], HISTORY["time"][SPIKE]
    page.locator("#sensors tbody tr", has_text=LEVEL).click()
    expect(page.locator("#readings .trends figure")).to_have_count(2)
    expect(page.locator("#readings .thinned")).to_contain_text("the highest and the lowest")
    chart = trend(page, LEVEL)
    assert drawn(chart, "raw reading, corrected")[time].startswith("9000000000 &#60;i&#62;m, ")  # and why
    assert float(drawn(chart, "value")[time].split()[0]) == pytest.approx(HISTORY[LEVEL][SPIKE], abs=3)
    assert chart.evaluate("chart => chart.layout.yaxis.range[1]") < 500


def test_blanks_do_not_count_as_replaced(pages, watched):
    readings = watched.readings
    replaced = readings["status"].isin(["corrected", "missing"]) & readings["value"].notna()
    assert readings["value"].isna().mean() > 0.01
    assert f"{replaced.mean():.2%} of the readings were replaced" in pages["monitoring"].inner_text(".headline")


def test_a_count_of_edges_leads_to_just_those_and_tables_sort(pages, folder):
    page, edges = pages["graph"], pd.read_csv(folder / "graph/edges.csv")
    expect(page.locator("#edges tbody tr")).to_have_count(len(edges))
    page.click("#edges a:has-text('1 different lag')")
    expect(page.locator("#measured tbody tr:visible")).to_have_text([re.compile(f"{INLET}{OUTLET}5 min12 min")])
    page.click("#measured button:has-text('Show all')")
    page.click("#measured th button:text-is('Lag')")
    expect(page.locator("#measured td:nth-child(3)")).to_have_text(["5 min", "2 min"])


def test_the_prior_and_what_was_learned_lie_side_by_side_with_distinct_names(pages, folder):
    figure = pages["graph"].locator("figure", has_text="Influence, beside the prior")
    labels = figure.locator(".ytick").all_text_contents()
    assert len(set(labels)) == len(NAMES)
    assert {VALVE, LEVEL} < set(labels)
    figure.scroll_into_view_if_needed()
    prior, learned = (area.bounding_box() for area in figure.locator(".nsewdrag").all())
    assert prior["y"] == learned["y"]
    pages["graph"].mouse.move(learned["x"] + 0.25 * learned["width"], learned["y"] + 0.375 * learned["height"])
    influence = pd.read_csv(folder / "graph/adjacency/influence.csv", index_col=0).loc[INLET, OUTLET]
    expect(figure.locator(".readout")).to_contain_text(
        re.compile(f"{INLET} → {OUTLET}Prior: .* Influence: {influence:.3g}")
    )


@pytest.mark.parametrize("name", ["benchmark", "graph", "monitoring"])
def test_names_stay_text_and_nothing_offers_to_upload(pages, name):
    page = pages[name]
    assert not page.locator("#injected, u, i, main img").count()
    assert not re.search(r"\bnan\b|\de[+-]\d", page.inner_text("main"), re.IGNORECASE)
    buttons = page.locator(".modebar-btn").evaluate_all("all => all.map(button => button.dataset.title)")
    assert set(buttons) == {"Zoom", "Pan", "Zoom in", "Zoom out", "Autoscale"}


@pytest.mark.parametrize("name", ["benchmark", "graph", "monitoring"])
def test_print_gives_every_cell_legibly(pages, name):
    page, sizes, edges = pages[name], [], []

    def note(text, transform, place, font, size):
        if text.strip():
            sizes.append(size * np.hypot(*transform[:2]) * np.hypot(*place[:2]))
            edges.append(place[4] * transform[0] + place[5] * transform[2] + transform[4])

    sheets = PdfReader(BytesIO(page.pdf(format="A4"))).pages
    printed = "".join("".join(sheet.extract_text(visitor_text=note).split()) for sheet in sheets)
    printed = normalize("NFKC", printed)  # which parts the ligatures
    cells = {
        normalize("NFKC", "".join(text.split())) for text in page.locator("td, th, figcaption").all_text_contents()
    }
    assert not [cell for cell in cells if cell not in printed]
    assert min(sizes) > 6.5
    assert max(edges) < float(sheets[0].mediabox.width) - 30
    assert not page.locator("details[open]").count()


def test_the_browser_writes_numbers_as_python_does(pages):
    rng = np.random.default_rng(0)
    values = [0, 2.4e30, 0.125, 99999.5, *rng.normal(size=200) * 10.0 ** rng.integers(-8, 14, 200)]
    spans = [0, 59, 60, 90, 5400, 2629746, *rng.exponential(1e5, 20)]
    script = """async ([values, spans]) => {
        const { number, duration } = await import("stgraph/format.js");
        return [values.map((value) => number(value)), spans.map((span) => duration(span))];
    }"""
    shown = pages["graph"].evaluate(script, [values, spans])
    assert shown == [list(map(number, values)), list(map(duration, spans))]


def test_a_forecast_stays_ahead_when_the_clocks_go_back(pages):
    script = """async (now) => {
        const { timesAhead, moment } = await import("stgraph/format.js");
        return timesAhead(["2024-10-27T02:55:00+02:00", "2024-10-27T02:05:00+01:00"], now).map(moment);
    }"""
    assert pages["graph"].evaluate(script, "2024-10-27T02:50:00+02:00") == [
        "2024-10-27 02:55:00",
        "2024-10-27 03:05:00",
    ]


def test_a_grade_is_charted_by_its_name(pages):
    script = """async () => {
        const { Trend } = await import("stgraph/trend.js"), element = document.createElement("div");
        const lines = [{ name: "value", kind: "measured", values: [0, 1] }];
        new Trend(element).draw({ states: [[0, "red"], [1, "blue"]], series: [{ time: [0, 60e3], lines }] });
        return [element.data[0].text, element.layout.yaxis.ticktext];
    }"""
    assert pages["graph"].evaluate(script) == [["red", "blue"]] * 2
