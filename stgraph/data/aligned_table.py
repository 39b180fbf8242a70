"""The table that `check` gives, which reads back with the plant file that made it."""

import numpy as np
import pandas as pd

from stgraph.data.recording import Recording
from stgraph.io.aligned import Aligned
from stgraph.io.sources.headings import report_heading
from stgraph.plant.plant import MACHINE, RUN, Plant


class AlignedTable:
    """`time` and the sensors. Where those would be misread as an export, the run and the report times follow."""

    def __init__(self, recording: Recording, aligned: Aligned) -> None:
        self.recording = recording
        self.further: dict[str, pd.Index] = {}
        if _needs_mark(recording.plant):
            names = pd.Index(aligned.run_names or [""] * (aligned.run[-1] + 1))
            self.further[RUN] = names[aligned.run]
        for sensor, known in aligned.reported.items():
            sampled = np.isfinite(recording.measured[:, recording.plant.position[sensor]])
            known = np.where(sampled & (known < len(recording)), known, -1)
            self.further[report_heading(sensor)] = recording.times.take(known, fill_value=pd.NaT)

    def frame(self, rows: slice) -> pd.DataFrame:
        further = pd.DataFrame({name: column[rows] for name, column in self.further.items()})
        return pd.concat([self.recording[rows].to_frame(), further], axis=1)


def _needs_mark(plant: Plant) -> bool:
    """Whether the plant file asks for something that must not be done twice, or that the sensors do not show."""
    formats = (plant.file.data, *plant.file.data.sources)
    renamed = any(each.fleet not in (None, MACHINE) for each in formats)
    return (
        renamed
        or any(each.offset or each.runs not in (None, "gaps") for each in formats)
        or any(
            each.reported or (each.on_change and each.aggregate in ("mean", "max")) for each in plant.details.values()
        )
    )
