"""A finished benchmark or study as users hold it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from stgraph import markup
from stgraph.api.model import TrainedModel
from stgraph.data.recording import Recording
from stgraph.evaluation.graph_check import GraphCheck
from stgraph.evaluation.results import Results, one_line, remarks
from stgraph.evaluation.study import Study
from stgraph.evaluation.summary import Summary, summarise
from stgraph.files.layouts import BENCHMARK, REPORT, STUDY, Layout, file_name
from stgraph.files.paths import check_output_file, check_output_folder, protect_inputs, write_table
from stgraph.files.staging import atomic
from stgraph.formatting import number
from stgraph.isolation import isolated
from stgraph.plant.names import printable
from stgraph.progress import log
from stgraph.trained import storage


@isolated
@dataclass(frozen=True, eq=False, repr=False)
class BenchmarkResult(Results):
    """DataFrames: `leaderboard`, `significance`, `by_sensor`, `by_step` and, if asked for, `stress`, `graph_check`."""

    graph_verdict: GraphCheck | None = None  # print it; its `headline` is the answer alone

    @property
    def graph_check(self) -> pd.DataFrame | None:
        return self.graph_verdict.table if self.graph_verdict else None

    @cached_property
    def verdict(self) -> Summary:
        return summarise(self)

    @cached_property
    def models(self) -> dict[str, TrainedModel]:
        """Each model as fitted with the first seed, for the last fold."""
        return {name: TrainedModel(self.cards[name][0].forecasters[-1]) for name in self.ranking()}

    def __repr__(self) -> str:
        from stgraph.report.benchmark_answers import error_sizes

        best = self.ranking()[0]
        sizes = [f"The error of {best}:", *(f"  {printable(each)}" for each in error_sizes(self, best).values())]
        text = "\n\n".join([self._brief().to_string(index=False), "\n".join(sizes), str(self.verdict)])
        return f"{text}\n\n{self.graph_verdict}" if self.graph_verdict else text

    def _repr_html_(self) -> str:
        parts = [markup.frame(self._brief()), *str(self.verdict).splitlines()]
        if check := self.graph_verdict:
            parts += [f"Graph check. {check.headline}", markup.frame(check.overview), *check.caveats]
        return markup.card(f"Benchmark of {self.recording.plant.name}", *parts)

    def _brief(self) -> pd.DataFrame:
        """The leaderboard's main columns, as text."""
        board, formats = self.leaderboard, {"relative_mae": "{:.3f}"}
        formats |= {f"relative_mae_{mode}": "{:.3f}" for mode in self.modes[1:]}
        formats |= {"relative_mae_std": "{:.3f}"} if self.seeds > 1 else {}
        formats |= {"mae": "{}", "r2": "{:.3f}", "coverage": "{:.1%}", "train_seconds": "{:.1f}"}
        board = board.assign(mae=board["mae"].map(partial(number, digits=4), na_action="ignore"))
        texts = {
            name.removeprefix("relative_mae_"): board[name].map(form.format).where(board[name].notna(), "-")
            for name, form in formats.items()
        }
        return pd.DataFrame({"model": board["model"], **texts, "": remarks(board)}).rename(columns={"std": "spread"})

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the tables as CSV, every trained model, and the report."""
        with _saving(self, self.recording, BENCHMARK, Path(folder), overwrite) as draft:
            for name in self.models:
                try:
                    self._save_model(name, draft / "models")
                except (TypeError, ValueError) as error:  # a user's own model may hold what no file can
                    log.warning("%s was scored but cannot be saved: %s", name, one_line(error))
            self._write_page(draft / REPORT)

    def write_report(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the one HTML page, which needs no other file."""
        protect_inputs([Path(path)], self.recording)
        check_output_file(Path(path), overwrite, "a report", part_of="benchmark")
        self._write_page(Path(path))

    def _write_page(self, path: Path) -> None:
        from stgraph.report.benchmark_page import write_benchmark_page

        write_benchmark_page(self, self.verdict, path, self.graph_verdict)

    def _save_model(self, name: str, folder: Path) -> None:
        for seed, card in enumerate(self.cards[name]):
            for fold, forecaster in enumerate(card.forecasters, 1):
                ending = f"-seed{seed}" * bool(seed) + f"-fold{fold}" * (fold < len(card.forecasters))
                storage.save(forecaster, folder / f"{file_name(name)}{ending}")


class StudyResult(Study):
    """DataFrames: `results`, `by_seed` and, where the study has them, `stress` and `searches`."""

    @property
    def failures(self) -> dict[str, str]:
        return self.scores.failures

    def __repr__(self) -> str:
        return f"{self.experiment.title}\n\n{self._brief().to_string(index=False, na_rep='-', float_format='%.3f')}"

    def _repr_html_(self) -> str:
        return markup.card(self.experiment.title, markup.frame(self._brief()))

    def _brief(self) -> pd.DataFrame:
        shown = self.results[["variant", "relative_mae", "relative_mae_std", "against", "difference", "p", "p_seeds"]]
        return shown.rename(columns={"relative_mae_std": "spread"}).assign(**{"": remarks(self.results)})

    @isolated
    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the tables as CSV, and the page."""
        from stgraph.report.study_page import write_study_page

        with _saving(self, self.scores.recording, STUDY, Path(folder), overwrite) as draft:
            write_study_page(self, draft / REPORT)


@contextmanager
def _saving(result: object, data: Recording, layout: Layout, folder: Path, overwrite: bool) -> Iterator[Path]:
    """A draft of the folder, in which each CSV file of the layout holds the result's table of that name."""
    check_output_folder(folder, overwrite, layout, data)
    with atomic(folder) as draft:
        for file in map(draft.joinpath, layout):
            if file.suffix == ".csv" and (table := getattr(result, file.stem)) is not None:
                write_table(table, file)
        yield draft
