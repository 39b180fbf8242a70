"""The benchmark's report.html."""

from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stgraph.evaluation.graph_check import LEAST_CHANGE, GraphCheck
from stgraph.evaluation.results import LAST, Results
from stgraph.evaluation.summary import Summary
from stgraph.forecasting.fleet import at_one_level
from stgraph.forecasting.forecasts import LEVEL
from stgraph.interpret.adjacency import labelled
from stgraph.report import charts
from stgraph.report.graphs import graph_figures
from stgraph.report.page import write_page
from stgraph.report.plant_drawing import draw_plant

PLOTTED_TARGETS = 6


def write_benchmark_page(results: Results, verdict: Summary, path: Path, check: GraphCheck | None = None) -> None:
    plant = results.recording.plant
    shown = next((model for model in results.ranking() if model != LAST), LAST)
    card, sensors = results.cards[shown][0], results.by_sensor[results.by_sensor["model"] == shown]
    tests = results.significance.query("against == @LAST and controls == 'recorded'").set_index("model")
    graph = card.forecasters[-1].graph
    write_page(
        "benchmark.html",
        path,
        version=version("stgraph"),
        results=results,
        verdict=verdict,
        check=check,
        least_change=LEAST_CHANGE,
        plant=plant,
        level=LEVEL,
        origins=len(card.losses[LAST]),
        board=results.leaderboard.to_dict("records"),
        tests=tests.to_dict("index"),
        shown=shown,
        sensors=sensors.to_dict("records"),
        by_sensor=charts.errors_by_sensor(results.by_sensor),
        by_step=charts.errors_by_step(results.by_step.set_index("step"), plant),
        forecasts=charts.forecast_plots(card.excerpt, _best_to_worst(sensors)),
        stress=None if results.stress is None else charts.stress_curves(results.stress),
        regimes=_regimes(results),
        drawing=draw_plant(plant, graph.links).svg(),
        prior=graph_figures({"prior": labelled(graph.prior, plant)}, plant),
        periods=_periods(results),
    )


def _regimes(results: Results) -> Figure | None:
    """Shown if any model was trained with them."""
    for forecaster in (cards[0].forecasters[-1] for cards in results.cards.values()):
        if any(member.recipe.trainer.regimes != "none" for member in forecaster.members):
            return charts.regime_plot(
                forecaster.regimes.over_time(forecaster.windows(at_one_level(forecaster, results.recording)))
            )
    return None


def _best_to_worst(sensors: pd.DataFrame) -> list[str]:
    """Targets evenly spaced through the ranking, so that the plots flatter nobody."""
    measured = sensors.dropna(subset="mae").sort_values("relative_mae")["sensor"]
    places = np.linspace(0, len(measured) - 1, min(len(measured), PLOTTED_TARGETS)).round().astype(int)
    return list(measured.iloc[places])


def _periods(results: Results) -> pd.DataFrame:
    times, rows = results.recording.sorted_times, []
    for number, fold in enumerate(results.folds, 1):
        edges = pairwise((0, fold.validation, fold.start, fold.stop))
        for part, (first, stop) in zip(("Training", "Validation", "Test"), edges, strict=True):
            name = f"Fold {number}: {part.lower()}" if len(results.folds) > 1 else part
            rows.append((name, *(f"{times[row]:%Y-%m-%d %H:%M:%S}" for row in (first, stop - 1)), stop - first))
    return pd.DataFrame(rows, columns=["Part", "From", "To", "Rows"])
