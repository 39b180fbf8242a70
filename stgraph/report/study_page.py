"""A study's report.html."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from stgraph.errors import some
from stgraph.evaluation.significance import ALPHA
from stgraph.evaluation.study import Study
from stgraph.report.benchmark_answers import error_sizes
from stgraph.report.charts import Chart, curve, curves
from stgraph.report.page import Answers, write_page
from stgraph.report.score_charts import RELATIVE, stress_curves
from stgraph.report.tables import Table, Tagged, p_value, titled

BETTER, WORSE, TIE = Tagged("better", "good"), Tagged("worse", "bad"), Tagged("tie")
MOST_SENTENCES = 5


def write_study_page(study: Study, path: Path) -> None:
    scores, results = study.scores, study.results
    results = results.assign(finding=pd.Series(map(_finding, results.to_dict("records")), dtype=object))
    write_page(
        "study.html",
        path,
        scores.recording,
        _answers(study, results),
        study=study,
        headline=_headline(results["finding"].tolist()),
        results=_table(results),
        seeds=_scores_by_seed(study.by_seed),
        stress=None if scores.stress is None else stress_curves(scores.stress),
        searches=None if study.searches is None else _best_so_far(study.searches),
    )


def _finding(row: dict) -> Tagged | None:
    if row["status"] != "ok":
        return Tagged("failed", "bad")
    if not isinstance(row["against"], str):
        return None
    return TIE if row["p"] >= ALPHA or row["p_seeds"] >= ALPHA else BETTER if row["difference"] < 0 else WORSE


def _headline(findings: list[Tagged | None]) -> str:
    better, worse, tied = map(findings.count, (BETTER, WORSE, TIE))
    if better or worse:
        return f"Against their baselines, {better} of the variants did better, {worse} did worse and {tied} tied."
    return "A tie: no variant can be told from its baseline." if tied else "No variant could be compared with another."


def _answers(study: Study, results: pd.DataFrame) -> Answers:
    first = study.scores.ranking()[0]
    clear = results[[finding in (BETTER, WORSE) for finding in results["finding"]]]
    clear = clear.sort_values("difference", key=abs, ascending=False)[:MOST_SENTENCES]
    effects = [
        f"{row.variant} errs {abs(row.difference) / (row.relative_mae - row.difference or 1):.1%} "
        f"{'less' if row.difference < 0 else 'more'} than {row.against}."
        for row in clear.itertuples()
    ]
    return {
        f"How large is the lowest error, of {first}?": list(error_sizes(study.scores, first).values()),
        "What drives it?": effects or ["None of the changes that were tried makes a clear difference."],
        "What next?": list(_advice(study, results)),
    }


def _advice(study: Study, results: pd.DataFrame) -> Iterator[str]:
    better, tied = ([row.variant for row in results.itertuples() if row.finding == kind] for kind in (BETTER, TIE))
    if better:
        yield f"Prefer {some(better, 4)} to the baseline, on this plant."
    if tied:
        yield f"Where it is a tie, as for {some(tied, 4)}, keep the simpler one. More test rows might part them."
    if study.experiment.seeds < 3:
        yield "Run it with more seeds, to see how much is the luck of training."
    if results["hit_budget"].any():
        yield "Some variants were still improving: run it again with more `trainer.max_steps`."
    yield "Score the one that you choose beside the baselines, with `stgraph benchmark`."


def _table(results: pd.DataFrame) -> Table:
    results = results.assign(variant=results["variant"] + np.where(results["hit_budget"], " (budget)", ""))
    scores = {"relative_mae": "Relative MAE", "relative_mae_std": "± over seeds"}
    chances = {"p": "p over errors", "p_seeds": "p over seeds"}
    columns = {"variant": "Variant", **scores, "rmse": "RMSE", "against": "Against", "difference": "Difference"}
    table = titled(results, columns | chances | {"finding": "Finding", "parameters": "Parameters"})
    formats = dict.fromkeys(scores.values(), ".3f") | dict.fromkeys(chances.values(), p_value)
    return Table(table, formats | {"Difference": "+.3f"})


def _scores_by_seed(by_seed: pd.DataFrame) -> Chart:
    scores = by_seed.groupby("variant", sort=False)["relative_mae"]
    dots = [
        curve("a seed", by_seed["relative_mae"], scores.ngroup(), mode="markers"),
        curve("their mean", scores.mean(), range(scores.ngroups), mode="markers", tone="ink", symbol="line-ns-open"),
    ]
    return curves(dots, RELATIVE, "", list(scores.mean().index))


def _best_so_far(searches: pd.DataFrame) -> Chart:
    best = searches.groupby(["variant", "seed"])["relative_mae"].cummin()
    table = searches.assign(best=best).pivot_table("best", "trial", "variant", sort=False)
    lines = [curve(str(name), column.index + 1, column, shape="hv") for name, column in table.items()]
    return curves(lines, "trials", RELATIVE, xFormat="whole")
