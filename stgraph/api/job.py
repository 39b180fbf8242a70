"""What the arguments that most calls share come to: a plant, its data and the overrides."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stgraph import catalog
from stgraph.plant.description import PlantFile, load_plant
from stgraph.settings import Groups, Overrides, parse_overrides

if TYPE_CHECKING:
    from stgraph.data.reading import Data
    from stgraph.data.recording import Recording

PlantLike = PlantFile | str | Path


@dataclass(frozen=True)
class Job:
    """Making one imports nothing heavy, so that a mistake in a plant file is reported at once."""

    plant: PlantFile
    overrides: Groups

    @classmethod
    def of(cls, plant: PlantLike, overrides: Overrides = (), models: Sequence[str] = ()) -> "Job":
        file = plant if isinstance(plant, PlantFile) else load_plant(plant)
        groups = ["trainer", "model", *catalog.members(models)] if models else []
        parsed = parse_overrides(overrides, ("plant", "simulator", *groups))
        file = file.changed(parsed["plant"]) if "plant" in parsed else file
        return cls(file, parsed)

    def recording(self, data: "Data | Recording | None") -> "Recording":
        """Without data, a built-in plant is simulated."""
        from stgraph.data.reading import read
        from stgraph.data.recording import Recording

        if isinstance(data, Recording):
            return data
        return read(self.plant, data)
