"""The command that writes simulated history."""

from typing import Annotated

from typer import Argument, Option

import stgraph
from stgraph.cli import options
from stgraph.files import check_free, write_table


def simulate(
    plant: Annotated[str, Argument(metavar="PLANT", help="A built-in plant, such as sinter.")],
    out: options.OutFile,
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Overrides, such as simulator.rows=20000.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same history.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a built-in plant's simulated history."""
    check_free(out, overwrite)
    history = stgraph.simulate(plant, seed=seed, overrides=overrides or ())
    write_table(history, out)
    print(f"Wrote {len(history):,} rows to {out}")
