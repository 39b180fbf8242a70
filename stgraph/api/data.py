"""Getting history: reading it, or simulating it."""

from typing import TYPE_CHECKING

from stgraph.api.job import Job, PlantLike
from stgraph.settings import Overrides

if TYPE_CHECKING:
    from stgraph.data.reading import Data
    from stgraph.data.recording import Recording


def read(plant: PlantLike, data: "Data | None" = None, *, overrides: Overrides = ()) -> "Recording":
    """Bring files, folders or DataFrames onto the plant's clock. Without data, a built-in plant supplies its own."""
    return Job.of(plant, overrides).recording(data)
