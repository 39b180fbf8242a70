from html.parser import HTMLParser

import pytest

import stgraph
from stgraph.plant.description import PlantFile
from stgraph.report.page import number
from tests.plants import tank_history

NAMES = {
    "valve": "<script>x</script>",
    "inlet_temp": "=1+1",
    "level": r"$\bad{$ & 温度",
    "outlet_temp": '"><img src=x>',
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    valve, inlet, level, outlet = NAMES.values()
    plant = {"name": "<u>tank</u>", "step": "1min", "window": 8, "horizon": 6, "controls": [valve]}
    plant |= {"stages": {"<u>$a$": [valve, inlet], "罐": [level, outlet]}, "targets": [level, outlet]}
    plant |= {"edges": [{"from": valve, "to": level, "lag": "2min"}], "sensors": {level: {"unit": "<u>$^$"}}}
    out, models = tmp_path_factory.mktemp("report"), "last,ridge,promix,tests.faulty_models:Crashes"
    history, overrides = tank_history(1200).rename(columns=NAMES), ["trainer.max_steps=2"]
    stgraph.benchmark(PlantFile.parse(plant), history, models, stress=True, overrides=overrides, out=out)
    return out


@pytest.fixture(scope="module")
def page(folder):
    return Page(folder / "report.html")


def test_the_page_needs_no_other_file(page):
    assert page.links
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_names_stay_text(page, folder):
    assert not page.tags & {"script", "img", "u", "memory"}
    for name in NAMES.values():
        assert page.texts.count(name) >= 2  # on both axes of the prior
    assert "<u>tank</u>" in page.texts


def test_the_verdict_comes_first_and_all_parts_follow(page):
    parts = [
        *("ridge wins", "With the controls as recorded", "With the controls held", "Crashes failed", "Ranked by"),
        *("promix budget", "By sensor", "By step", "Forecasts of ridge", "When sensors misbehave", "The plant"),
        *("from row to column", "Prior"),
    ]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert " nan " not in page.text.lower()


def test_weights_that_may_be_noise_are_not_drawn(page):
    assert not {"Static", "Dynamic", "Mixed"} & set(page.texts)


@pytest.mark.parametrize(
    ("value", "text"), [(0.0, "0"), (0.012345, "0.0123"), (-12345.6, "-12,346"), (2.4e30, "2.4e+30"), (None, "–")]
)
def test_numbers(value, text):
    assert number(value) == text
