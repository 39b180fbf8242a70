import pandas as pd

from stgraph.identification.process_model import ProcessModel
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.report import forecast_text, graph_text

NAME = "level\x1b[2J"


def test_a_forecast_shows_both_ends_and_no_name_steers_the_terminal():
    columns = {"origin": "noon", "time": "later", "step": [1, 2, 3], "sensor": NAME, "forecast": [11.0, 22.0, 33.0]}
    _, _, first, last = forecast_text.summary(pd.DataFrame(columns), 0.9).splitlines()
    assert (first.split(), last.split()) == (["level", "[2J", "later", "11"], ["level", "[2J", "later", "33"])


def test_drivers_take_a_line_each_whatever_their_names():
    content = {"name": "odd", "step": "1min", "window": 2, "horizon": 1, "stages": {"all": ["*"]}, "targets": ["l*"]}
    process = ProcessModel(bind(PlantFile.parse(content), ["feed\nvalve", NAME]), [], [], [], {})
    edge = {"source": "feed\nvalve", "target": NAME, "weight": 0.5, "sign": "negative", "lag_seconds": 0}
    edges = pd.DataFrame([edge | {"verdict": "new", "declared_sign": None}])
    lines = graph_text.Findings(process, None, edges).summary().splitlines()
    assert lines[2:] == ["level [2J", "  upstream sensors  moves against feed valve at once"]
