"""A picture of the plant."""

from pathlib import Path
from typing import TYPE_CHECKING

from stgraph.api.job import Job, PlantLike
from stgraph.files.paths import check_output_file, protect_inputs
from stgraph.isolation import isolated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stgraph.data.recording import Recording
    from stgraph.io.sources.discovery import Data


@isolated
def draw_plant(
    plant: PlantLike, data: "Data | Recording | None" = None, *, out: str | Path | None = None, overwrite: bool = False
) -> "Figure":
    """Stages, roles, lags and loops; saved at `out` as SVG, PNG or PDF. Only patterns need `data`, to match columns."""
    job = Job.of(plant)
    from stgraph.plant.binding import bind
    from stgraph.report import figures, plant_drawing

    if out is not None:
        protect_inputs([Path(out)], [plant, data])
        check_output_file(Path(out), overwrite, "a picture")
    names = [name for members in job.plant.stages.values() for name in members]
    spelled_out = job.plant.step != "event" and not any("*" in name for name in names)
    bound = bind(job.plant, names) if data is None and spelled_out else job.recording(data).plant
    figure = figures.to_figure(plant_drawing.draw_plant(bound))
    if out is not None:
        figures.save_figure(figure, Path(out))
    return figure
