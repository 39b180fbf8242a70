import pandas as pd

from stgraph.identification.process_model import ProcessModel
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.report import forecast_text, graph_text

NAME = "level\x1b[2J"
CONTENT = {"name": "odd", "step": "1min", "window": 2, "horizon": 1, "stages": {"all": ["*"]}, "targets": ["l*"]}


def test_a_forecast_shows_both_ends_with_their_unit_and_no_name_steers_the_terminal():
    columns = {"origin": "noon", "time": "later", "step": [1, 2, 3], "sensor": NAME, "forecast": [11.0, 22.0, 33.0]}
    plant = bind(PlantFile.parse(CONTENT | {"sensors": {"l*": {"unit": "cm"}}}), [NAME])
    _, _, *ends = forecast_text.summary(plant, pd.DataFrame(columns), 0.9).splitlines()
    assert [line.split() for line in ends] == [["level", "[2J", "cm", "later", value] for value in ("11", "33")]


def test_a_grade_is_told_by_its_name_and_with_no_interval():
    plant = bind(PlantFile.parse(CONTENT | {"sensors": {"lot": {"states": {"a": 0, "b": 1, "c": 2}}}}), ["lot"])
    row = {"origin": "noon", "time": "later", "step": 1, "sensor": "lot", "forecast": 2.0, "lower": -1.5}
    _, said = forecast_text.summary(plant, pd.DataFrame([row]), 0.9).splitlines()
    assert said == "lot has more than two states, so its last is repeated: c."


def test_drivers_take_a_line_each_whatever_their_names():
    process = ProcessModel(bind(PlantFile.parse(CONTENT), ["feed\nvalve", NAME]), [], [], [], {})
    edge = {"source": "feed\nvalve", "target": NAME, "weight": 0.5, "sign": "negative", "lag_seconds": 0}
    edges = pd.DataFrame([edge | {"verdict": "new", "declared_sign": None}])
    lines = graph_text.Findings(process, None, edges).summary().splitlines()
    assert lines[2:] == ["level [2J", "  upstream sensors  moves against feed valve at once"]
