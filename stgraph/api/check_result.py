"""What `check` returns."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from stgraph import markup
from stgraph.data.quality import DataQuality
from stgraph.errors import StgraphError
from stgraph.files.paths import check_output_file, check_table, protect_inputs, write_table
from stgraph.files.staging import together
from stgraph.io.aligned import Aligned
from stgraph.report.quality_text import quality_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stgraph.monitor.changes.report import Changes


class CheckResult(DataQuality):
    """Print it for the whole account. `table`, `sensors`, `periods` and, against a model, `changes` are tables."""

    compared: "Changes | None" = None

    def __init__(self, aligned: Aligned, sources: tuple[Path, ...]) -> None:
        super().__init__(aligned)
        self.recording = replace(self.recording, sources=sources)

    def __repr__(self) -> str:
        return quality_text(self) + (f"\n\n{self.compared}" if self.compared else "")

    @property
    def changes(self) -> pd.DataFrame:
        """What has changed since the model's training rows, the most important first."""
        if not self.compared:
            raise StgraphError("to see what has changed, check the data against a model: check(..., against=MODEL)")
        return self.compared.table

    def _repr_html_(self) -> str:
        return markup.card(f"Data for {self.recording.plant.name}", markup.lines(repr(self)))

    def coverage(self) -> "Figure":
        from stgraph.report.coverage import coverage_figure

        return coverage_figure(self)

    @together()
    def save(self, out: str | Path, overwrite: bool = False) -> None:
        """Write the aligned table and, beside it, the counts by period, the coverage picture and any changes."""
        from stgraph.report.figures import save_figure

        table, periods, picture, *changes = free_paths(out, overwrite, self.recording.sources, bool(self.compared))
        write_table(self.table_in_pieces(), table)
        write_table(self.periods, periods)
        save_figure(self.coverage(), picture)
        for path in changes:
            write_table(self.changes, path)


def free_paths(out: str | Path, overwrite: bool, sources: tuple[Path, ...], compared: bool) -> list[Path]:
    table, names = Path(out), ["periods.csv", "coverage.svg", *["changes.csv"] * compared]
    paths = [table, *(table.parent / f"{table.stem}.{name}" for name in names)]
    protect_inputs(paths, sources)
    check_table(table, overwrite)
    for path in paths[1:]:
        check_output_file(path, overwrite)
    return paths
