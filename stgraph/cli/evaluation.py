"""Commands that compare models or their settings, and leave a folder of results."""

import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import stgraph
from stgraph import catalog
from stgraph.cli import options
from stgraph.errors import StgraphError
from stgraph.files.staging import LockedError, lock

RESULTS = Path("results")


def benchmark(
    plant: options.PlantArgument,
    overrides: options.OverrideWords = None,
    data: options.OptionalData = None,
    models: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Models or suites, such as last,ridge,promix; wide=gru names a variant of gru."),
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Train each model this many times.")] = 1,
    folds: Annotated[int, Option(min=1, help="Cut the test rows into this many parts, and refit before each.")] = 1,
    validate_from: options.ValidateFrom = None,
    test_from: options.TestFrom = None,
    stress: Annotated[bool, Option("--stress", help="Also score under sensor dropout, noise and spikes.")] = False,
    graph_check: Annotated[
        bool, Option("--graph-check", help="Also train the graph models with no edges, and with them reversed.")
    ] = False,
    workers: options.Workers = "1",
    out: options.ResultsFolder = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compare models with each other and the last value. Run it again after a kill and it resumes."""
    out = out or _free_folder(plant)
    result = stgraph.benchmark(**options.given(locals()))
    print(f"{result}\n\nOpen {out / 'report.html'}; the tables and trained models lie beside it.")
    if result.failures:
        raise StgraphError(f"{', '.join(result.failures)} failed; the other models' results are in {out}")


def tune(
    plant: options.PlantArgument,
    overrides: Annotated[list[str] | None, options.words("and sweeps such as gru.units=32,64")] = None,
    data: options.OptionalData = None,
    model: Annotated[str, Option(help="A model's name, or package.module:Class for your own.")] = "lagnet",
    trials: Annotated[int, Option(min=1, help="Points to try, besides the untuned model.")] = 16,
    sampler: Annotated[Literal["sobol", "halton", "latin-hypercube", "random"], Option(help="Of points.")] = "sobol",
    seed: options.Seed = 0,
    validate_from: options.ValidateFrom = None,
    test_from: options.TestFrom = None,
    workers: options.Workers = "1",
    out: options.ResultsFolder = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Search for a model's best settings on validation rows. Run it again after a kill and it resumes."""
    out = out or _free_folder(f"{Path(plant).stem}-tune")
    result = stgraph.tune(**options.given(locals()))
    sources = [word for path in data or () for word in ("--data", str(path))]
    train = ["stgraph", "train", plant, *sources, "--model", model, "--out", "model", *result.overrides]
    print(f"{result}\nEvery trial is in {out}. To train the best:\n\n{options.command_line(*train)}")


def run(
    experiment: Annotated[str, Argument(help=f"A file, or one of {', '.join(catalog.files('experiments'))}.")],
    overrides: Annotated[list[str] | None, options.words("such as size=paper or seeds=5")] = None,
    plant: Annotated[str | None, Option(help="A plant file or built-in name, in place of the study's own.")] = None,
    data: options.OptionalData = None,
    test_from: options.TestFrom = None,
    workers: options.Workers = "1",
    out: options.ResultsFolder = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run one of the papers' studies. Run it again after a kill and it resumes."""
    out = out or _free_folder(experiment)
    result = stgraph.run(**options.given(locals()))
    print(f"{result}\n\nOpen {out / 'report.html'}; the tables lie beside it.")
    if result.failures:
        raise StgraphError(f"{', '.join(result.failures)} failed; the other variants' results are in {out}")


def _free_folder(plant: str) -> Path:
    """The first free one of results/NAME, results/NAME-2, ... A running job's is taken; a killed one's resumes."""
    name = re.sub(r"[^\w-]+", "-", Path(plant).stem).strip("-") or "plant"
    for number in count(1):
        folder = RESULTS / (name if number == 1 else f"{name}-{number}")
        with suppress(LockedError):
            if not folder.exists():
                lock(folder)
                if not folder.exists():  # or another job finished there just before the lock
                    break
    return folder
