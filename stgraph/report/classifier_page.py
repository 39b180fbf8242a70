"""What training a classifier found, as a page and as a few lines of text."""

from pathlib import Path

import numpy as np
import pandas as pd

from stgraph.formatting import duration
from stgraph.monitor.classifier.evaluation import HYBRID, MEAN, ClassifierEvaluation
from stgraph.monitor.classifier.runs import TEST
from stgraph.plant.names import printable
from stgraph.report.class_charts import confusion_chart, dendrogram_chart, probability_chart, ranking_chart
from stgraph.report.figures import evenly_spaced
from stgraph.report.page import write_page

SHOWN_RUNS = 12


def summary(evaluation: ClassifierEvaluation) -> str:
    lines = [f"Classes: {printable(', '.join(evaluation.dataset.names))}", _verdict(evaluation)]
    if len(means := _means(evaluation)):
        lines.append(means.to_string(index=False, float_format="{:.3f}".format))
    return "\n".join(lines)


def write_classifier_page(evaluation: ClassifierEvaluation, path: Path) -> None:
    dataset, clusters, scores = evaluation.dataset, evaluation.clusters, evaluation.scores
    shown = _shown_runs(evaluation)
    write_page(
        "classifier.html",
        path,
        dataset=dataset,
        plant=dataset.recording.plant,
        window=duration(dataset.window * dataset.recording.plant.step.total_seconds()),
        verdict=_verdict(evaluation),
        means=_means(evaluation),
        by_class=scores[(scores["model"] == HYBRID) & (scores["class"] != MEAN)].drop(columns="model"),
        untested=[name for name in dataset.names if name not in set(scores["class"])],
        confusion=confusion_chart(evaluation.classifier.confusion),
        probabilities=probability_chart(shown, dataset.names) if shown else None,
        ranking=evaluation.ranking.assign(used=np.where(evaluation.ranking["used"], "yes", "no")),
        ranking_chart=ranking_chart(evaluation.ranking),
        dendrogram=dendrogram_chart(clusters.tree(), clusters.classes, dataset.names),
        runs=evaluation.runs,
        run_table=_run_table(evaluation.runs),
    )


def _means(evaluation: ClassifierEvaluation) -> pd.DataFrame:
    return evaluation.scores[evaluation.scores["class"] == MEAN][["model", "precision", "recall", "f1"]]


def _run_table(runs: pd.DataFrame) -> pd.DataFrame:
    runs = runs.assign(anomalous_share=runs["anomalous_share"].map("{:.0%}".format))
    return runs.sort_values("part", kind="stable").rename(columns=lambda name: name.replace("_", " "))


def _verdict(evaluation: ClassifierEvaluation) -> str:
    if len(np.unique(evaluation.truth)) < 2:
        return "Not tested on anomalies: no class has a run to spare"
    runs = int((evaluation.runs["part"] == "test").sum())
    against = "model-labelled windows" if evaluation.dataset.model_labelled else "your labels"
    return f"Macro F1 {_means(evaluation)['f1'].iloc[0]:.2f} on {runs} test run{'s' * (runs != 1)}, against {against}"


def _shown_runs(evaluation: ClassifierEvaluation) -> dict[str, pd.DataFrame]:
    dataset = evaluation.dataset
    owners = dataset.runs.of_row[dataset.ends]
    tested = np.unique(owners[dataset.parts == TEST])
    shown = np.isin(owners, tested[evenly_spaced(len(tested), SHOWN_RUNS)])
    table = evaluation.classifier.over_time(dataset.recording, dataset.ends[shown])
    runs = table.assign(given=dataset.classes[shown]).groupby(owners[shown])
    return {f"Run: {dataset.runs.names[run]}": rows for run, rows in runs}
