"""What a benchmark's page opens with: how large the error is, what drives it, and what to do next."""

from collections.abc import Iterator

import pandas as pd

from stgraph.errors import some
from stgraph.evaluation.results import LAST, Results
from stgraph.evaluation.summary import Summary
from stgraph.formatting import count, quantity
from stgraph.report.explorer import view
from stgraph.report.horizon_forecasts import WORST_SHARE, HorizonForecasts
from stgraph.report.page import Answers, Linked

MOST_TARGETS = 5
NOTABLE = 0.05  # of the relative MAE: a smaller difference is not worth a manager's time


def benchmark_answers(results: Results, verdict: Summary, model: str, tested: HorizonForecasts) -> Answers:
    sizes = [
        Linked(text, view("forecasts", [results.recording.plant.targets.index(target)]))
        for target, text in error_sizes(results, model).items()
    ]
    if (more := len(results.recording.plant.targets) - len(sizes)) > 0:
        sizes.append(Linked(f"And {count(more, 'more target')}.", "#targets"))
    return {
        f"How large is {model}'s error?": sizes,
        "What drives it?": list(_causes(results, model, tested)),
        "What next?": list(_advice(results, verdict, model, tested)),
    }


def error_sizes(results: Results, model: str) -> dict[str, str]:
    """In plant units, for the plant file's first targets."""
    plant, scores, sentences = results.recording.plant, _scores(results, model).dropna(subset="mae"), {}
    for row in [row for row in scores.itertuples() if plant.is_amount(row.sensor)][:MOST_TARGETS]:
        own, last = (quantity(error, plant.details[row.sensor].unit, 3) for error in (row.mae, row.last_mae))
        against = "" if model == LAST else f", against {last} for the last value"
        sentences[row.sensor] = f"{row.sensor}: {own} on average{against}."
    return sentences


def _scores(results: Results, model: str) -> pd.DataFrame:
    return results.by_sensor[results.by_sensor["model"] == model]


def _causes(results: Results, model: str, tested: HorizonForecasts) -> Iterator[str | Linked]:
    plant, scores = results.recording.plant, _scores(results, model).set_index("sensor")["relative_mae"].dropna()
    for miss in tested.misses[:1].itertuples():
        size = quantity(abs(miss.error), plant.details[miss.target].unit, 3)
        way = "high" if miss.error > 0 else "low"
        yield Linked(
            f"The worst miss: {miss.target} forecast {size} too {way} for {miss.time:%Y-%m-%d %H:%M}.", miss.link
        )
    if (share := tested.sizes["worst_share"].mean()) > 0:
        yield Linked(f"The worst {WORST_SHARE:.0%} of the forecasts make {share:.0%} of the error.", "#misses")
    if len(scores) > 1 and model != LAST:
        yield Linked(f"{scores.idxmax()} is the hardest, with {scores.max():.0%} of the last value's error.", "#errors")
    board = results.leaderboard.set_index("model").loc[model]
    if board["relative_mae_held"] - board["relative_mae"] > NOTABLE:
        growth = board["relative_mae_held"] / board["relative_mae"] - 1
        yield f"Not knowing how the controls will move adds {growth:.0%} to it."


def _advice(results: Results, verdict: Summary, model: str, tested: HorizonForecasts) -> Iterator[str | Linked]:
    winner, scores = verdict.winners[0], _scores(results, model)
    if not winner.significant:
        yield f"Do not act on these forecasts yet: {model} is not sure to beat the last value."
        yield "Look at the data with `stgraph check`, then try more history or another horizon."
        return
    if winner.tied:
        seconds = results.leaderboard.set_index("model")["train_seconds"][[model, *winner.tied]]
        yield f"Take any of {some(seconds.index)}, which tie; {seconds.idxmin()} trains fastest."
    else:
        yield f"Take {model}, and train it on all the rows with `stgraph train`."
    if useless := list(scores["sensor"][scores["relative_mae"] >= 1]):
        yield Linked(f"Do not rely on it for {some(useless, 4)}: the last value does as well.", "#targets")
    if len(tested.misses):
        yield Linked(
            "Look at the worst misses. Declare any stop or bad reading among them in the plant file.", "#misses"
        )
    yield "See what drives the targets with `stgraph graph`."
