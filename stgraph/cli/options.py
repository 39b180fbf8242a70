"""Arguments that several commands share."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stgraph.files.paths import check_distinct, check_output_file, check_table, protect_inputs


def words(examples: str) -> Any:
    return Argument(metavar="KEY=VALUE", help=f"Overrides, {examples}.")


PlantArgument = Annotated[str, Argument(metavar="PLANT", help="A plant file, or a built-in name such as sinter.")]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A saved model's folder.")]
OverrideWords = Annotated[list[str] | None, words("such as trainer.max_steps=500")]
Data = Annotated[list[Path], Option("--data", metavar="PATH", help="A file or folder of history; may repeat.")]
OptionalData = Annotated[
    list[Path] | None,
    Option("--data", metavar="PATH", help="A file or folder of history; may repeat. A built-in plant needs none."),
]
OutFile = Annotated[Path, Option("--out", help="The file to write: .csv or .parquet.")]
OutFolder = Annotated[Path, Option("--out", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result at --out.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Level = Annotated[float, Option(help="The share of values that the intervals should cover.")]
Quantiles = Annotated[
    list[str] | None, Option(metavar="LIST", help="Add a column for each of these quantiles, such as 0.1,0.5,0.9.")
]
Online = Annotated[bool, Option(help="Keep learning from the rows after training, up to each origin.")]
Machine = Annotated[str | None, Option(metavar="NAME", help="Of a fleet: only this machine.")]
ValidateFrom = Annotated[str | None, Option(metavar="TIME", help="Where training rows end.")]
TestFrom = Annotated[str | None, Option(metavar="TIME", help="Where test rows start, as 2024-03-31T14:00.")]
Workers = Annotated[str, Option(metavar="N|ray", help="Fit in this many processes, or on the running Ray cluster.")]
ResultsFolder = Annotated[Path | None, Option("--out", help="The folder to write; by default a new one in results/.")]


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's `locals()`, for the Python call that has the same names. What is unset keeps that call's default."""
    return {name: value for name, value in arguments.items() if value not in (None, [])}


def check_table_and_plot(out: Path | None, plot: Path | None, inputs: list, overwrite: bool) -> None:
    check_distinct([out, plot])
    protect_inputs([out, plot], inputs)
    if out:
        check_table(out, overwrite)
    if plot:
        check_output_file(plot, overwrite, "a picture")


def command_line(*words: object) -> str:
    """A command to paste into this system's shell."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(list(map(str, words)))
