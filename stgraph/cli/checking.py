"""Commands that look at data before any model does."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import stgraph
from stgraph.cli import options


def init(
    data: Annotated[
        list[str],
        Argument(
            metavar="DATA... [KEY=VALUE]...", help="Files or folders, then settings such as data.dates=day-first."
        ),
    ],
    out: Annotated[Path, Option(help="The plant file to write.")] = Path("plant.yaml"),
    target: Annotated[list[str] | None, Option(help="A column to forecast; may repeat. Guessed if left out.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draft a commented plant file from an export."""
    settings = [word for word in data if "=" in word and not Path(word).exists()]
    paths = [Path(word) for word in data if word not in settings]
    plant = stgraph.init(paths, out, targets=target or (), overrides=settings, overwrite=overwrite)
    print(f"Wrote {out}, which forecasts {', '.join(plant.targets)}. Read it, then run `stgraph check`.")


def check(
    plant: Annotated[
        str | None, Argument(metavar="[PLANT]", help="A plant file, or a built-in name. With --against, the model's.")
    ] = None,
    overrides: options.OverrideWords = None,
    data: options.OptionalData = None,
    against: Annotated[
        Path | None, Option(metavar="MODEL", help="Also say what has changed since this model was trained.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Write the aligned table here; counts by period and a coverage picture go beside it.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show what was read, masked and dropped, and why."""
    print(stgraph.check(**options.given(locals())))
    if out:
        changes = f"{out.stem}.changes.csv, " * bool(against)
        print(f"\nWrote {out}, {changes}{out.stem}.periods.csv and {out.stem}.coverage.svg")


def schema() -> None:
    """Print the plant file's JSON Schema, for your editor."""
    from stgraph.plant.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))
