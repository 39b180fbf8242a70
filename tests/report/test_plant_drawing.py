import re

import pandas as pd
import pytest

import stgraph
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.report.figures import to_figure
from stgraph.report.heatmap import heatmap
from stgraph.report.plant_drawing import draw_plant
from stgraph.report.plant_outline import outline
from tests.plants import tank


def large_plant():
    stages = {f"zone {n}": [f"z{n}_*"] for n in range(10)}
    edges = [{"chain": list(stages), "lag": "2h"}, {"from": "zone 9", "to": "zone 0", "lag": "unknown"}]
    content = {"name": "large", "step": "1h", "window": 4, "horizon": 2, "stages": stages, "edges": edges}
    names = [f"z{n}_{kind}{k}" for n in range(10) for kind in "abcdefghijklmnopqrstuvwxyzäöü" for k in range(2)]
    return bind(PlantFile.parse(content | {"targets": ["z9_a*"], "controls": ["z0_a1"]}), names)


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_a_small_plant_shows_each_sensor_lag_and_loop(tmp_path):
    edges = [
        {"from": "valve", "to": "level", "lag": "2min", "sign": "positive"},
        {"from": "level", "to": "valve", "lag": "90s"},
        {"from": "inlet_temp", "to": "outlet_temp", "lag": "unknown"},
    ]
    shown = texts(stgraph.draw_plant(tank(edges=edges), out=tmp_path / "tank.png"))
    assert {"feed", "tank", "valve", "level"} <= set(shown)
    assert {"from valve: 2 min (+), loop", "from level: 1.5 min, loop", "from inlet_temp: lag unknown"} <= set(shown)
    assert (tmp_path / "tank.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(stgraph.StgraphError, match="picture format"):
        stgraph.draw_plant(tank(), out=tmp_path / "tank.docx")


def test_a_large_plant_fits_a_page_and_accounts_for_every_sensor():
    plant = large_plant()
    boxes, arrows = outline(plant, plant.links)
    counts = (re.search(r"×(\d+)$|^(\d+) more$", chip.text) for box in boxes for chip in box.chips)
    assert sum(int(found[1] or found[2]) if found else 1 for found in counts) == len(plant.sensors) == 580
    assert [(arrow.source, arrow.target) for arrow in arrows if arrow.upstream] == [(9, 0)]
    assert max(to_figure(draw_plant(plant)).get_size_inches()) < 11


def test_a_large_heatmap_is_labelled_by_stage():
    plant = large_plant()
    axes = heatmap(pd.DataFrame(1.0, plant.sensors, plant.sensors), groups=plant.stages).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [f"zone {n} (58)" for n in range(10)]


def test_a_lone_edge_among_a_thousand_sensors_still_shows():
    weights = pd.DataFrame(0.0, range(1000), range(1000))
    weights.iloc[501, 998] = -0.7
    shown = heatmap(weights, centre=0).axes[0].images[0].get_array()
    assert shown.shape == (250, 250)
    assert shown[125, 249] == shown.sum() == -0.7
