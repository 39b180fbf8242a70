"""The benchmark's report.html."""

from itertools import pairwise
from pathlib import Path

import pandas as pd

from stgraph.evaluation.graph_check import LEAST_CHANGE, GraphCheck
from stgraph.evaluation.results import LAST, Results
from stgraph.evaluation.significance import ALPHA
from stgraph.evaluation.summary import Summary
from stgraph.forecasting.fleet import at_one_level
from stgraph.forecasting.forecasts import LEVEL
from stgraph.formatting import number
from stgraph.interpret.adjacency import labelled
from stgraph.plant.plant import MACHINE
from stgraph.report import score_charts
from stgraph.report.adjacency_section import Matrix
from stgraph.report.benchmark_answers import benchmark_answers
from stgraph.report.charts import Chart
from stgraph.report.explorer import view
from stgraph.report.horizon_forecasts import HorizonForecasts
from stgraph.report.page import write_page
from stgraph.report.plant_drawing import draw_plant
from stgraph.report.tables import Table, Tagged, p_value, titled

SCORES = dict.fromkeys(["Relative MAE", "± over seeds", "Controls held", "Controls planned", "R²"], ".3f")
COVERAGE = f"In the {LEVEL:.0%} interval"


def write_benchmark_page(results: Results, verdict: Summary, path: Path, check: GraphCheck | None = None) -> None:
    plant = results.recording.plant
    shown = next((model for model in results.ranking() if model != LAST), LAST)
    graph, tested = results.cards[shown][0].forecasters[-1].graph, HorizonForecasts.of(results, shown)
    links = [view("forecasts", [place]) for place in range(len(plant.targets))]
    write_page(
        "benchmark.html",
        path,
        results.recording,
        benchmark_answers(results, verdict, shown, tested),
        results=results,
        verdict=verdict,
        shown=shown,
        origins=len(results.cards[shown][0].losses[LAST]),
        leaderboard=_leaderboard(results, verdict),
        pooled=_pooled(results.leaderboard),
        significance=_significance(results),
        check=check,
        graph_scores=check and Table(check.overview, dict.fromkeys(check.overview, ".3f")),
        least_change=LEAST_CHANGE,
        targets=_targets(results, shown, tested, links),
        misses=_misses(tested),
        explorer=tested.explorer(),
        by_sensor=score_charts.errors_by_sensor(results.by_sensor, links),
        by_step=score_charts.errors_by_step(results.by_step.set_index("step"), plant),
        by_machine=_by_machine(results.by_machine),
        stress=None if results.stress is None else score_charts.stress_curves(results.stress),
        after_spikes=_after_spikes(results.leaderboard),
        regimes=_regimes(results),
        drawing=draw_plant(plant, graph.links).svg(),
        sensor_links={name: view("forecasts", [place]) for place, name in enumerate(tested.sensors)},
        prior=Matrix("prior", labelled(graph.prior, plant)).chart(),
        periods=_periods(results),
    )


def _by_mode(results: Results) -> dict[str, str]:
    modes = {"relative_mae_held": "Controls held", "relative_mae_planned": "Controls planned"}
    return modes if len(results.modes) > 1 else {}


def _leaderboard(results: Results, verdict: Summary) -> Table:
    board, winner = results.leaderboard.set_index("model"), verdict.winners[0]
    tests = results.significance.query("against == @LAST and controls == 'recorded'").set_index("model")
    findings = {
        model: Tagged("tie") if p >= ALPHA else Tagged("better", "good") if gap < 0 else Tagged("worse", "bad")
        for model, gap, p in zip(tests.index, tests["difference"], tests["p"], strict=True)
    }
    leaders = [winner.model, *winner.tied] if winner.significant else []
    places = dict.fromkeys(leaders, Tagged("joint first" if winner.tied else "first", "good"))
    places |= dict.fromkeys(results.failures, Tagged("failed", "bad"))
    board = board.assign(
        model=board.index + board["hit_budget"].map({True: " (budget)", False: ""}),
        place=pd.Series(places, dtype=object),
        finding=pd.Series(findings, dtype=object),
        p=tests["p"],
    )
    columns = {"model": "Model", "place": "Place", "relative_mae": "Relative MAE"}
    columns |= ({"relative_mae_std": "± over seeds"} if results.seeds > 1 else {}) | _by_mode(results)
    columns |= {"finding": "Against the last value", "p": "p", "coverage": COVERAGE, "train_seconds": "Training, s"}
    return Table(titled(board, columns), SCORES | {"p": p_value, COVERAGE: ".1%", "Training, s": ".1f"})


def _pooled(board: pd.DataFrame) -> Table:
    columns = {"model": "Model", "mae": "MAE", "rmse": "RMSE", "mape": "MAPE, %", "wape": "WAPE, %", "r2": "R²"}
    return Table(titled(board[board["status"] == "ok"], columns | {"parameters": "Parameters"}), SCORES)


def _significance(results: Results) -> Table:
    gaps = {"difference": "Difference in relative MAE", "low": "95% interval: from", "high": "to"}
    chances = {"p": "p over errors"} | ({"p_seeds": "p over seeds"} if results.seeds > 1 else {})
    table = titled(
        results.significance, {"model": "Model", "against": "Against", "controls": "Controls"} | gaps | chances
    )
    return Table(table, dict.fromkeys(gaps.values(), "+.3f") | dict.fromkeys(chances.values(), p_value))


def _targets(results: Results, model: str, tested: HorizonForecasts, links: list[str]) -> Table:
    scores, details = results.by_sensor[results.by_sensor["model"] == model], results.recording.plant.details
    scores = scores.assign(unit=[details[name].unit for name in scores["sensor"]], within=tested.sizes["within"].array)
    columns = {"sensor": "Target", "unit": "Unit", "mae": "MAE", "last_mae": "MAE of the last value"}
    columns |= {"within": "9 in 10 within", "relative_mae": "Relative MAE", **_by_mode(results), "coverage": COVERAGE}
    return Table(titled(scores, columns), SCORES | {COVERAGE: ".1%"}, links, "by_sensor.csv")


def _misses(tested: HorizonForecasts) -> Table:
    misses, details = tested.misses, tested.recording.plant.details
    columns = {"time": "Time", MACHINE: "Machine", "target": "Target", "unit": "Unit", "measured": "Measured"}
    columns |= {"forecast": "Forecast", "error": "Error", "times_usual": "Times its usual error"}
    table = titled(misses.assign(unit=[details[name].unit for name in misses["target"]]), columns)
    formats = {"Measured": number, "Forecast": number, "Error": lambda error: number(error, 3, signed=True)}
    return Table(table, formats | {"Times its usual error": ".1f"}, list(misses["link"]), "a backtest")


def _by_machine(scores: pd.DataFrame | None) -> Table | None:
    if scores is None:
        return None
    table = scores.pivot(index=MACHINE, columns="model", values="relative_mae")
    return Table(table.rename_axis("Machine").reset_index(allow_duplicates=True), dict.fromkeys(table, ".3f"))


def _after_spikes(board: pd.DataFrame) -> Table | None:
    if "forecasts_after_spikes" not in board or not board["forecasts_after_spikes"].any():
        return None
    scores = {"relative_mae": "All forecasts", "relative_mae_after_spikes": "After a spike"}
    table = titled(board[board["status"] == "ok"], {"model": "Model", **scores, "forecasts_after_spikes": "Forecasts"})
    return Table(table, dict.fromkeys(scores.values(), ".3f"))


def _regimes(results: Results) -> Chart | None:
    """Shown if any model was trained with them."""
    for forecaster in (cards[0].forecasters[-1] for cards in results.cards.values()):
        if any(member.recipe.trainer.regimes != "none" for member in forecaster.members):
            windows = forecaster.windows(at_one_level(forecaster, results.recording))
            return score_charts.regime_shares(forecaster.regimes.over_time(windows))
    return None


def _periods(results: Results) -> Table:
    times, rows = results.recording.sorted_times, []
    for place, fold in enumerate(results.folds, 1):
        edges = pairwise((0, fold.validation, fold.start, fold.stop))
        for part, (first, stop) in zip(("Training", "Validation", "Test"), edges, strict=True):
            name = f"Fold {place}: {part.lower()}" if len(results.folds) > 1 else part
            rows.append((name, times[first], times[stop - 1], stop - first))
    return Table(pd.DataFrame(rows, columns=["Part", "From", "To", "Rows"]))
