"""Which quality flags mark a good sample."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stgraph.data.sources.cells import Codes, Vocabulary, distinct
from stgraph.data.sources.words import is_good, is_status
from stgraph.errors import StgraphError
from stgraph.plant.names import fold

OPC_GOOD = {str(code) for code in range(192, 220)}


@dataclass(eq=False)
class Flags:
    """The flags of one table. Systems disagree on what 0 and 1 mean, so that is decided once all are seen."""

    heading: str
    told: list[str]
    where: str
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    counts: Counter[int] = field(default_factory=Counter)

    def encode(self, cells: pa.Array) -> Codes:
        words, places = distinct(cells)
        codes = self.vocabulary.encode([fold(word).removesuffix(".0") for word in words], places)
        self.counts.update(dict(enumerate(np.bincount(codes).tolist())))
        return codes

    def bad(self) -> NDArray[np.bool_]:
        """For each code, whether it masks its sample. A blank does not."""
        good = {"", *self._good()}
        return np.array([word not in good for word in self.vocabulary.words])

    def _good(self) -> set[str]:
        if self.told:
            return set(map(fold, self.told))
        counts = {word: self.counts[code] for word, code in self.vocabulary.codes.items() if not is_status(word)}
        if known := {word for word in counts if is_good(word) or word in OPC_GOOD}:
            return known
        if "valid" in fold(self.heading):
            return {"1"}
        usual = max(counts, key=counts.__getitem__, default="")
        if counts and counts[usual] < 0.75 * sum(counts.values()):
            flags = ", ".join(list(counts)[:5])
            raise StgraphError(
                f"{self.where}: which flags of {self.heading!r} ({flags}) mark good samples? "
                "List them as `good` under `data`, or set `quality: none`"
            )
        return {usual}
