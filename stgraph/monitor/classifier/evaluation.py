"""How a fitted classifier and its baselines do on the runs that were held out, as tables."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from stgraph.arrays import Rows
from stgraph.monitor.classifier.baselines import Predictor
from stgraph.monitor.classifier.classifier import Classifier
from stgraph.monitor.classifier.clusters import ClassClusters
from stgraph.monitor.classifier.dataset import ClassifierDataset
from stgraph.monitor.classifier.frames import WindowSet
from stgraph.monitor.classifier.row_labels import episodes
from stgraph.monitor.classifier.runs import PARTS, TEST, UNUSED

ENSEMBLE, HYBRID, MEAN = "LDA and trees", "hybrid LSTM", "macro average"
SCORES = ["model", "class", "precision", "recall", "f1", "windows"]


def score_table(truth: Rows, predicted: dict[str, Rows], names: list[str]) -> pd.DataFrame:
    """A row for each model and each class that occurs in `truth`, after one with their mean."""
    present, rows = np.unique(truth), []
    for model, classes in predicted.items():
        *scores, count = precision_recall_fscore_support(truth, classes, labels=present, zero_division=0)
        rows.append((model, MEAN, *np.mean(scores, axis=1), len(truth)))
        rows += [(model, names[kind], *each) for kind, *each in zip(present, *scores, count.astype(int), strict=True)]
    return pd.DataFrame(rows, columns=SCORES)


@dataclass(frozen=True, eq=False)
class ClassifierEvaluation:
    dataset: ClassifierDataset
    untested: Classifier
    predictors: dict[str, Predictor]  # the classifier's own, then the baselines'; none has seen the test runs

    @property
    def name(self) -> str:
        """The classifier's own, among the `predictors`."""
        return next(iter(self.predictors))

    @cached_property
    def clusters(self) -> ClassClusters:
        """Of the training windows, at the finest resolution."""
        dataset, training = self.dataset, self.dataset.training
        return ClassClusters.fit(training.features, training.classes, max(dataset.settings.clusters), dataset.seed)

    @cached_property
    def truth(self) -> Rows:
        return self.dataset.classes[self.dataset.places(TEST)]

    @cached_property
    def predicted(self) -> dict[str, Rows]:
        samples = WindowSet.at(self.dataset.frames, self.dataset.ends[self.dataset.places(TEST)])
        return {name: predict(samples) for name, predict in self.predictors.items() if len(samples)}

    @cached_property
    def scores(self) -> pd.DataFrame:
        return score_table(self.truth, self.predicted, self.dataset.names)

    @cached_property
    def classifier(self) -> Classifier:
        """With its record on the test runs."""
        count = len(self.dataset.names)
        cells = np.bincount(self.truth * count + self.predicted.get(self.name, self.truth), minlength=count**2)
        return replace(self.untested, tested=cells.reshape(count, count).tolist())

    @cached_property
    def ranking(self) -> pd.DataFrame:
        return self.dataset.ranking.to_frame(self.dataset.recording.plant, self.dataset.sensors, self.dataset.window)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The episodes that were learned from and scored against, to within a stride."""
        return episodes(self.dataset.names, self.dataset.classes, self.dataset.recording, self.dataset.ends)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Each run's part and given labels, and what the classifier finds in it."""
        dataset, rows = self.dataset, []
        answers = self.predictors[self.name](WindowSet.at(dataset.frames, dataset.ends))
        owners = dataset.runs.of_row[dataset.ends]
        for run in np.unique(owners[dataset.run_parts[owners] != UNUSED]):
            ends, found = dataset.ends[owners == run], np.bincount(answers[owners == run], minlength=len(dataset.names))
            given = [dataset.row_labels.names[kind] for kind in np.unique(dataset.row_labels.classes[ends]) if kind > 0]
            if_normal = {"results": "pass", "nothing": ""}.get(dataset.row_labels.source, dataset.names[0])
            rows.append(
                {
                    "run": dataset.runs.names[run],
                    "part": PARTS[dataset.run_parts[run]],
                    "given": ", ".join(given) or if_normal,
                    "anomalous_share": found[1:].sum() / found.sum(),
                    "commonest_anomaly": dataset.names[1 + found[1:].argmax()] if found[1:].any() else "",
                }
            )
        return pd.DataFrame(rows)
