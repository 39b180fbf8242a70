"""An anomaly classifier as users hold it."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from stgraph import markup
from stgraph.data.reading import read
from stgraph.data.recording import Recording
from stgraph.files.layouts import CLASSIFIER, REPORT
from stgraph.files.paths import check_output_folder, write_table
from stgraph.files.staging import atomic
from stgraph.io.sources.discovery import Data
from stgraph.isolation import isolated
from stgraph.monitor.classifier import storage
from stgraph.monitor.classifier.classifier import Classifier

if TYPE_CHECKING:
    from stgraph.monitor.classifier.evaluation import ClassifierEvaluation

MODEL_LABELS = "model-labelled.csv"


@isolated
class TrainedClassifier:
    def __init__(self, classifier: Classifier, sources: tuple[Path, ...] = ()) -> None:
        self.classifier, self.sources = classifier, sources

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.classifier.plant.name}: {', '.join(self.classes)}>"

    def _repr_html_(self) -> str:
        return markup.card(f"Classifier of {self.classifier.plant.name}", f"Classes: {', '.join(self.classes)}")

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes

    def predict(self, data: Data | Recording) -> pd.DataFrame:
        """For each row: `time`, the likeliest class as `label`, and a probability such as `p_normal` for each class."""
        return self.classifier.over_time(data if isinstance(data, Recording) else read(self.classifier.plant, data))

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        check_output_folder(Path(folder), overwrite, CLASSIFIER, self.sources)
        with atomic(Path(folder)) as draft:
            self._write(draft)

    def _write(self, folder: Path) -> None:
        storage.write(self.classifier, folder)


class ClassifyResult(TrainedClassifier):
    """A new classifier, with what was found in training it. Saving it also writes the report and the tables."""

    def __init__(self, evaluation: "ClassifierEvaluation", sources: tuple[Path, ...]) -> None:
        super().__init__(evaluation.classifier, sources)
        self.evaluation = evaluation
        self.scores, self.confusion, self.ranking = evaluation.scores, self.classifier.confusion, evaluation.ranking
        self.runs, self.labels = evaluation.runs, evaluation.labels

    def __str__(self) -> str:
        from stgraph.report.classifier_page import summary

        return summary(self.evaluation)

    def _repr_html_(self) -> str:
        return markup.card(f"Classifier of {self.classifier.plant.name}", markup.lines(str(self)))

    def _write(self, folder: Path) -> None:
        from stgraph.report.classifier_page import write_classifier_page

        super()._write(folder)
        tables = {"scores.csv": self.scores, "ranking.csv": self.ranking, "runs.csv": self.runs}
        for name, table in (tables | ({MODEL_LABELS: self.labels} if self.classifier.model_labelled else {})).items():
            write_table(table, folder / name)
        write_classifier_page(self.evaluation, folder / REPORT, self.sources)


@isolated
def load_classifier(folder: str | Path, device: str = "auto") -> TrainedClassifier:
    """Open a saved classifier."""
    return TrainedClassifier(storage.load(Path(folder), device))
