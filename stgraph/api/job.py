"""What the arguments that most calls share come to: a plant, its data and the overrides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stgraph import catalog
from stgraph.errors import StgraphError
from stgraph.plant.description import PlantFile
from stgraph.plant.loading import PlantLike, load_plant
from stgraph.settings import Groups, Overrides, merge, parse_overrides

if TYPE_CHECKING:
    from stgraph.data.recording import Recording
    from stgraph.io.sources.discovery import Data
    from stgraph.simulate.base import Simulator


@dataclass(frozen=True)
class Job:
    """Making one imports nothing heavy, so that a mistake in a plant file is reported at once."""

    plant: PlantFile
    overrides: Groups

    @classmethod
    def of(cls, plant: PlantLike, overrides: Overrides = (), models: Sequence[str] = ()) -> "Job":
        groups = ["trainer", "model", *catalog.members(models)] if models else []
        parsed = parse_overrides(overrides, ("plant", "simulator", *groups))
        return cls(load_plant(plant, **parsed.get("plant", {})), parsed)

    def simulated(self) -> str:
        """The built-in name under which the plant has a simulator."""
        from stgraph.simulate.registry import simulated

        if self.plant.dataset is None:
            raise StgraphError(f"only built-in plants can be simulated; choose from {', '.join(simulated())}")
        return self.plant.dataset

    def simulator(self, seed: int | None = None) -> "Simulator":
        from stgraph.simulate.registry import create

        changes = self.overrides.get("simulator", {})
        if seed is not None and changes.get("seed", seed) != seed:
            raise StgraphError(f"the seed is given twice, as {seed} and as simulator.seed={changes['seed']}")
        return create(self.simulated(), changes if seed is None else changes | {"seed": seed})

    def data(self, given: "Data | None") -> "Data":
        """The data given or, without any, what a built-in plant supplies."""
        if given is not None:
            self._refuse_simulator_settings()
            return given
        if self.plant.dataset is None:
            raise StgraphError("give the plant's history with --data; only a built-in plant needs none")
        if "source" not in catalog.entry("datasets", self.plant.dataset):
            return self.simulator().history()
        from stgraph.io.downloads import PublicData

        self._refuse_simulator_settings()
        public = PublicData.named(self.plant.dataset)
        return public.fetch(public.history)

    def recording(self, data: "Data | Recording | None") -> "Recording":
        from stgraph.data.reading import read
        from stgraph.data.recording import Recording

        if not isinstance(data, Recording):
            return read(self.plant, self.data(data))
        self._refuse_simulator_settings()
        # Reading writes the numbers that it gave to a tag's modes into the plant file.
        modes = {name: {"states": sensor.states} for name, sensor in data.plant.file.sensors.items() if sensor.states}
        ours = PlantFile.parse(merge({"sensors": modes}, self.plant.content())).model_dump()
        theirs = data.plant.file.model_dump()
        if differing := [key for key in ours if ours[key] != theirs[key]]:
            raise StgraphError(
                f"this recording was read with another plant, which differs in {', '.join(differing)}; "
                "read the data again with this one, or pass the files or the DataFrame themselves"
            )
        return data

    def _refuse_simulator_settings(self) -> None:
        if keys := self.overrides.get("simulator"):
            raise StgraphError(f"simulator.{next(iter(keys))} has no effect on recorded data; leave it out")
