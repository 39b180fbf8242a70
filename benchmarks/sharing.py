"""What the plant's graph is worth where zones are alike. docs/validation.md gives the method."""

import argparse
import json
import logging
import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml

import stgraph
from stgraph.data.windows import actuals
from stgraph.forecasting.forecaster import Forecaster
from stgraph.plant.description import PlantFile
from stgraph.training.metrics import relative_mae
from tests.chains import chain_graph, network, random_batch
from tests.zone_plants import LAYOUTS, zone_plant

SHORT, ZONE_ROWS = 400, 300
DEVELOPMENT = 1000  # rows by which everything is moved back, so that no test row is read


def scores(forecaster: Forecaster, history: pd.DataFrame, origins: np.ndarray) -> dict[str, float]:
    """The model's relative MAE, and each member's."""
    recording = stgraph.read(forecaster.plant.file, history)
    windows, actual = forecaster.windows(recording), actuals(recording, origins)
    last = recording.values[origins][:, None, forecaster.graph.targets]
    found = {forecaster.name: relative_mae(forecaster.predict(windows, "recorded", origins), actual, last)}
    for member in forecaster.members:
        with torch.no_grad():
            batch = windows.batch(torch.tensor(origins), member.model.lookback)
            change = forecaster.in_plant_units(member.model(batch) - member.model.last(batch))
        found[member.recipe.name] = relative_mae(windows.last[origins, None] + change, actual, last)
    return found


def show(label: str, figures: dict[str, float]) -> None:
    print(f"{label:<28}", *(f"{name} {value:.3f} " for name, value in figures.items()), flush=True)


def strands(arguments: argparse.Namespace) -> None:
    back, tasks = DEVELOPMENT * arguments.development, {}
    for name in ("sinter-strand", "sinter-strand-b"):
        task = json.loads((arguments.folder / name / "task.json").read_text())
        history = pd.read_csv(arguments.folder / name / "data.csv")
        tasks[name] = history[: len(history) - back], np.array(task["origins"]) - back
    history, end = tasks["sinter-strand"][0], task["train_rows"] - back
    plant = yaml.safe_load((arguments.folder / "sinter-strand/plant.yaml").read_text())
    backwards = [edge | {"from": edge["to"], "to": edge["from"]} for edge in plant["edges"]]
    for graph, edges in {"true": plant["edges"], "reversed": backwards, "none": []}.items():
        if graph in arguments.graphs:
            model = stgraph.train(
                PlantFile.parse(plant | {"edges": edges}), history[end - SHORT : end], arguments.model
            )
            show(f"{SHORT} rows, graph {graph}", scores(model.forecaster, *tasks["sinter-strand"]))
    model = stgraph.train(PlantFile.parse(plant), history[:end], arguments.model)
    for name, task in tasks.items():
        show(f"all rows, on {name}", scores(model.forecaster, *task))


def zones(arguments: argparse.Namespace) -> None:
    ratios: dict[str, list[float]] = {graph: [] for graph in arguments.graphs}
    for seed, layout in enumerate(LAYOUTS, 0 if arguments.development else 100):
        errors = {}
        for graph in ratios:
            plant, history = zone_plant(layout, seed, graph=graph)
            forecaster = stgraph.train(plant, history[:ZONE_ROWS], arguments.model).forecaster
            origins = np.arange(ZONE_ROWS, len(history) - forecaster.plant.horizon, 4)
            errors[graph] = scores(forecaster, history, origins)[arguments.model]
        for graph, error in errors.items():
            ratios[graph].append(error / errors["none"])
        show(layout, errors)
    show("over no graph", {graph: statistics.geometric_mean(each) for graph, each in ratios.items()})


def cost(_: argparse.Namespace) -> None:
    """Milliseconds of CPU for eight windows of a chain."""
    for nodes in (250, 500, 1000, 2000):
        model = network("mpnn", graph := chain_graph(nodes, controls=1))
        batch = random_batch(graph, 8, lookback=model.lookback)
        work = {
            "training step": lambda m=model, b=batch: m(b).sum().backward(),
            "gnar": lambda m=model, b=batch: m.linear(b),
        }
        show(f"{nodes} sensors", {name: min(_milliseconds(each) for _ in range(3)) for name, each in work.items()})


def _milliseconds(work) -> float:
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started)


def main() -> None:
    parts = {part.__name__: part for part in (strands, zones, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the tasks sinter-strand and sinter-strand-b")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--graphs", type=lambda text: text.split(","), default=["true", "reversed", "none"])
    parser.add_argument("--development", action="store_true", help="score training rows, and other seeds")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(arguments)


if __name__ == "__main__":
    main()
