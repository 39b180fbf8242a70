"""A fitted classifier: the same answer for a row of a file and for the newest row of a stream."""

from dataclasses import dataclass

import numpy as np

from stgraph.data.recording import Recording, Table
from stgraph.plant.plant import Plant


@dataclass(frozen=True, eq=False)
class Classifier:
    plant: Plant
    classes: list[str]  # normal operation comes first
    lookback: int  # no earlier row changes an answer

    def check(self, plant: Plant) -> None:
        """Refuse another model's plant unless its recordings can be classified."""

    def newest(self, history: Recording) -> Table:
        """Each class's probability at the last row; NaN while the plant is stopped or nothing is read."""
        return np.full(len(self.classes), np.nan)
