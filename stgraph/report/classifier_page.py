"""What training a classifier found, as a page and as a few lines of text."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stgraph.errors import some
from stgraph.formatting import count, duration
from stgraph.monitor.classifier.evaluation import MEAN, ClassifierEvaluation
from stgraph.monitor.classifier.runs import TEST
from stgraph.plant.names import printable
from stgraph.report.class_charts import class_tone, confusion_chart, dendrogram_chart, probabilities, ranking_chart
from stgraph.report.explorer import Explorer, Line, Spans, Trend, parts_of, periods_of, states_of, view
from stgraph.report.page import Answers, Linked, write_page
from stgraph.report.tables import Table, titled

SCORES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
FORMATS = dict.fromkeys(SCORES.values(), ".3f")
WEAK, CLOSE = 0.7, 0.02  # an F1 under which a class is hardly usable; a difference that few runs cannot show


def summary(evaluation: ClassifierEvaluation) -> str:
    lines = [f"Classes: {printable(', '.join(evaluation.dataset.names))}", _verdict(evaluation)]
    if len(means := _means(evaluation)):
        lines.append(means.to_string(index=False, float_format="{:.3f}".format))
    return "\n".join(lines)


def write_classifier_page(evaluation: ClassifierEvaluation, path: Path, sources: tuple[Path, ...] = ()) -> None:
    dataset, clusters, explorer = evaluation.dataset, evaluation.clusters, _explorer(evaluation)
    write_page(
        "classifier.html",
        path,
        replace(dataset.recording, sources=sources),
        _answers(evaluation),
        dataset=dataset,
        name=evaluation.name,
        window=duration(dataset.window * dataset.recording.plant.step.total_seconds()),
        verdict=_verdict(evaluation),
        means=Table(titled(_means(evaluation), {"model": "Model"} | SCORES), FORMATS),
        by_class=Table(titled(_by_class(evaluation), {"class": "Class", **SCORES, "windows": "Windows"}), FORMATS),
        confusion=confusion_chart(evaluation.classifier.confusion),
        explorer=explorer,
        ranking=_ranking(evaluation, explorer),
        ranking_chart=ranking_chart(evaluation.ranking),
        dendrogram=dendrogram_chart(clusters.tree(), clusters.classes, dataset.names),
        runs=_runs(evaluation.runs, explorer),
    )


def _means(evaluation: ClassifierEvaluation) -> pd.DataFrame:
    return evaluation.scores[evaluation.scores["class"] == MEAN][["model", *SCORES]]


def _by_class(evaluation: ClassifierEvaluation) -> pd.DataFrame:
    scores = evaluation.scores
    return scores[(scores["model"] == evaluation.name) & (scores["class"] != MEAN)]


def _verdict(evaluation: ClassifierEvaluation) -> str:
    if len(np.unique(evaluation.truth)) < 2:
        return "Not tested on anomalies: no class has a run to spare"
    runs = count(int((evaluation.runs["part"] == "test").sum()), "test run")
    against = "model-labelled windows" if evaluation.dataset.model_labelled else "your labels"
    return f"Macro F1 {_means(evaluation)['f1'].iloc[0]:.2f} on {runs}, against {against}"


def _answers(evaluation: ClassifierEvaluation) -> Answers:
    return {
        "How often is it wrong?": list(_error_rates(evaluation)) or ["That is not known, with no run to test it on."],
        "What drives it?": list(_causes(evaluation)),
        "What next?": list(_advice(evaluation)),
    }


def _error_rates(evaluation: ClassifierEvaluation) -> Iterator[str]:
    counts = evaluation.classifier.confusion.to_numpy()
    if anomalous := counts[1:].sum():
        missed = counts[1:, 0].sum()
        misnamed = anomalous - missed - np.trace(counts[1:, 1:])
        yield f"It misses {missed / anomalous:.1%} of the anomalous windows, and misnames {misnamed / anomalous:.1%}."
    if normal := counts[0].sum():
        share = counts[0, 1:].sum() / normal
        yield f"It calls {share:.1%} of the normal ones anomalous, which is {duration(share * 86400, 2)} a day."


def _causes(evaluation: ClassifierEvaluation) -> Iterator[Linked]:
    names, counts = evaluation.dataset.names, evaluation.classifier.confusion.to_numpy()
    wrong = counts - np.diag(counts.diagonal())
    if wrong.any():
        given, taken = np.unravel_index(wrong.argmax(), wrong.shape)
        yield Linked(
            f"The commonest mistake: {names[given]} taken for {names[taken]}, in {count(wrong.max(), 'window')}.",
            "#scores",
        )
    yield Linked(f"The classes differ most in {', '.join(evaluation.ranking['sensor'][:3])}.", "#features")


def _advice(evaluation: ClassifierEvaluation) -> Iterator[str]:
    dataset, scores, means = evaluation.dataset, _by_class(evaluation), _means(evaluation).set_index("model")["f1"]
    if dataset.model_labelled:
        yield "Check the episodes in `model-labelled.csv` before you trust it."
    if untested := [name for name in dataset.names if name not in set(scores["class"])]:
        yield f"No test run has: {some(untested)}. Label more runs of them."
    if weak := list(scores["class"][scores["f1"] < WEAK]):
        yield f"Do not act on {some(weak, 6)} without a look at the plant: F1 is under {WEAK}."
    if len(means) > 1 and (rivals := [name for name in means.index[1:] if abs(means[name] - means.iloc[0]) < CLOSE]):
        yield f"With {some(rivals)} it is a tie: their F1 is within {CLOSE} of its own."
    yield "Name what `stgraph monitor` finds by giving it this folder as `--classifier`."


def _explorer(evaluation: ClassifierEvaluation) -> Explorer | None:
    """The test runs' windows, each at its last row. The sensors come in the order of their ranking."""
    dataset, recording, plant = evaluation.dataset, evaluation.dataset.recording, evaluation.dataset.recording.plant
    if not (tested := dataset.parts == TEST).any():
        return None
    ends, given, names = dataset.ends[tested], dataset.classes[tested], evaluation.ranking["sensor"].tolist()
    runs = parts_of(np.array(dataset.runs.names)[dataset.runs.of_row[ends]])
    spans = [
        Spans(f"labelled {dataset.names[kind]}", class_tone(kind), periods_of(given == kind, runs.values()))
        for kind in np.unique(given[given > 0])
    ]
    readings = (
        Trend(
            name,
            plant.details[name].unit,
            [Line("reading", "measured", recording.values[ends, plant.position[name]])],
            options=states_of(plant, name),
        )
        for name in names
    )
    return Explorer(
        "probabilities",
        plant,
        recording.times[ends],
        names,
        readings,
        pinned=[probabilities(evaluation.classifier.over_time(recording, ends), dataset.names)],
        spans=spans,
        parts=runs,
        part_name="Run",
        start=view(
            "probabilities", [0], part=next((place for place, rows in enumerate(runs.values()) if given[rows].any()), 0)
        ),
        stride=int(np.median(np.diff(ends))) if len(ends) > 1 else 1,
    )


def _ranking(evaluation: ClassifierEvaluation, explorer: Explorer | None) -> Table:
    ranking = evaluation.ranking.assign(used=np.where(evaluation.ranking["used"], "yes", "no"))
    columns = {
        "sensor": "Sensor",
        "chi_square": "Chi-square",
        "feature": "Best feature",
        "steps": "Steps",
        "used": "Read",
    }
    return Table(
        titled(ranking, columns), links=[view(explorer.id, [place]) for place in ranking.index] if explorer else None
    )


def _runs(runs: pd.DataFrame, explorer: Explorer | None) -> Table:
    runs, places = (
        runs.sort_values("part", kind="stable"),
        {name: place for place, name in enumerate(explorer.parts if explorer else ())},
    )
    links = [view("probabilities", [], part=places[name]) if name in places else "" for name in runs["run"]]
    columns = {
        "run": "Run",
        "part": "Part",
        "given": "Given",
        "anomalous_share": "Anomalous",
        "commonest_anomaly": "Commonest anomaly",
    }
    return Table(titled(runs, columns), {"Anomalous": ".0%"}, links, "runs.csv")
