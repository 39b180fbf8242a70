"""What `check` returns."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from stgraph import markup
from stgraph.data.quality import DataQuality
from stgraph.files.paths import check_output_file, check_table, protect_inputs, write_table
from stgraph.files.staging import together
from stgraph.io.aligned import Aligned
from stgraph.report.quality_text import quality_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CheckResult(DataQuality):
    """Print it for the whole account. `table`, `sensors` and `periods` are DataFrames."""

    def __init__(self, aligned: Aligned, sources: tuple[Path, ...]) -> None:
        super().__init__(aligned)
        self.recording = replace(self.recording, sources=sources)

    def __repr__(self) -> str:
        return quality_text(self)

    def _repr_html_(self) -> str:
        return markup.card(f"Data for {self.recording.plant.name}", markup.lines(repr(self)))

    def coverage(self) -> "Figure":
        from stgraph.report.coverage import coverage_figure

        return coverage_figure(self)

    @together()
    def save(self, out: str | Path, overwrite: bool = False) -> None:
        """Write the aligned table and, beside it, the counts by period and the coverage picture."""
        from stgraph.report.figures import save_figure

        table, periods, picture = free_paths(out, overwrite, self.recording.sources)
        write_table(self.table_in_pieces(), table)
        write_table(self.periods, periods)
        save_figure(self.coverage(), picture)


def free_paths(out: str | Path, overwrite: bool, sources: tuple[Path, ...]) -> list[Path]:
    table = Path(out)
    paths = [table, *(table.parent / f"{table.stem}.{name}" for name in ("periods.csv", "coverage.svg"))]
    protect_inputs(paths, sources)
    check_table(table, overwrite)
    for path in paths[1:]:
        check_output_file(path, overwrite)
    return paths
