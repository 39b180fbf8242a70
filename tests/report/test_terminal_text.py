import networkx as nx
import pandas as pd

from stgraph.report import forecast_text, graph_text

NAME = "level\x1b[2J"


def test_a_forecast_shows_both_ends_and_no_name_steers_the_terminal():
    columns = {"origin": "noon", "time": "later", "step": [1, 2, 3], "sensor": NAME, "forecast": [11.0, 22.0, 33.0]}
    _, _, first, last = forecast_text.summary(pd.DataFrame(columns), 0.9).splitlines()
    assert (first.split(), last.split()) == (["level", "[2J", "later", "11"], ["level", "[2J", "later", "33"])


def test_drivers_take_a_line_a_target_whatever_their_names():
    graph = nx.DiGraph()
    graph.add_node(NAME, role="target")
    graph.add_edge("feed\nvalve", NAME, weight=0.5, sign="negative", lag_seconds=0)
    assert graph_text.summary(graph).splitlines()[1:] == ["  level [2J moves against feed valve at once (50%)"]
