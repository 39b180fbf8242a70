"""A study's report.html."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from stgraph.evaluation.study import Study
from stgraph.report import charts
from stgraph.report.colours import BLUE, INK, MUTED
from stgraph.report.figures import panels, styled
from stgraph.report.labels import shorten
from stgraph.report.page import write_page


def write_study_page(study: Study, path: Path) -> None:
    results = study.scores
    write_page(
        "study.html",
        path,
        experiment=study.experiment,
        recording=results.recording,
        overrides=study.overrides,
        rows=study.results.to_dict("records"),
        seeds=_scores_by_seed(study.by_seed),
        stress=None if results.stress is None else charts.stress_curves(results.stress),
        searches=None if study.searches is None else _best_so_far(study.searches),
    )


@styled()
def _scores_by_seed(by_seed: pd.DataFrame) -> Figure:
    scores = by_seed.groupby("variant", sort=False)["relative_mae"]
    figure, (axes,) = panels(height=1 + 0.28 * scores.ngroups)
    axes.plot(by_seed["relative_mae"], scores.ngroup(), "o", color=BLUE, alpha=0.6, ms=5)
    axes.plot(scores.mean(), range(scores.ngroups), "|", color=INK, ms=14, mew=2)
    axes.set_yticks(range(scores.ngroups), [shorten(name) for name in scores.mean().index])
    limits = axes.get_xlim()
    axes.axvline(1, color=MUTED, linewidth=0.8, linestyle="--")
    axes.set(xlabel=charts.RELATIVE, xlim=limits, ylim=(scores.ngroups - 0.5, -0.5))
    return figure


@styled()
def _best_so_far(searches: pd.DataFrame) -> Figure:
    best = searches.groupby(["variant", "seed"])["relative_mae"].cummin()
    figure, (axes,) = panels(height=3.2)
    for name, curve in searches.assign(best=best).pivot_table("best", "trial", "variant", sort=False).items():
        axes.step(curve.index + 1, curve, where="post", label=shorten(name))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set(xlabel="trials", ylabel=charts.RELATIVE)
    figure.legend(loc="outside right upper")
    return figure
