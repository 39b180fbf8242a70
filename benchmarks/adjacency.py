"""How well `graph`'s matrices rank the true edges of made-up plants. docs/validation.md gives the method."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import stgraph
from benchmarks.large_plant import write_plant
from stgraph.interpret.influence import Influence
from stgraph.interpret.learned_adjacency import learned_adjacency
from stgraph.plant.description import PlantFile
from tests.random_plants import random_plant

Truth = dict[tuple[str, str], float]  # the lag in steps of each source and target


def known_plant(name: str, seed: int, edges: str) -> tuple[PlantFile, pd.DataFrame, Truth]:
    """Wrong edges are as many as the true ones, between pairs drawn from the rest. Noise has no true edge."""
    if name in ("random", "noise"):
        plant, history, truth = random_plant(seed)
    else:
        simulator = stgraph.simulator(name, seed=seed)
        plant, history = stgraph.load_plant(name), simulator.history()
        truth = {(link.source, link.target): np.nan for link in simulator.links()}
    rng, sensors = np.random.default_rng(seed), list(history.columns.drop("time"))
    if edges != "declared":
        others = [(a, b) for a in sensors for b in sensors if a != b and (a, b) not in truth]
        wrong = rng.permutation(others)[: len(truth) * (edges == "wrong")].tolist()
        plant = PlantFile.parse(plant.content() | {"edges": [{"from": a, "to": b, "lag": "3min"} for a, b in wrong]})
    if name == "noise":
        history[sensors], truth = pd.DataFrame(rng.normal(size=history[sensors].shape)).ewm(alpha=0.2).mean(), {}
    return plant, history, truth


def auroc(matrix: pd.DataFrame, targets: list[str], truth: Truth) -> float:
    pairs = [(source, target) for source in matrix.index for target in targets if source != target]
    return roc_auc_score([pair in truth for pair in pairs], [matrix.at[pair] for pair in pairs])


def measure(model: stgraph.TrainedModel, history: pd.DataFrame, truth: Truth, refit: bool) -> dict[str, object]:
    forecaster, recording = model.forecaster, model.read(history)
    learned = learned_adjacency(forecaster, recording, Influence(forecaster, recording), refit)
    figures: dict[str, object] = {"relative_mae": round(forecaster.relative_mae, 3)}
    for name in (name for name in ("prior", "influence", "static") if truth and name in learned.matrices):
        figures[name] = round(auroc(learned.matrices[name], forecaster.plant.targets, truth), 3)
    true = learned.links[learned.links.set_index(["source", "target"]).index.isin(list(truth))]
    steps = true.lag_seconds / forecaster.plant.step.total_seconds()
    misses = abs(steps - [truth[pair] for pair in zip(true.source, true.target, strict=True)]).dropna()
    figures["lags"] = f"{len(misses)} of {len(true)} given, {(misses <= 1).sum()} within a step"
    if refit:
        figures["in both halves"] = f"{(learned.links.halves == 2).sum()} links, {(true.halves == 2).sum()} true"
        figures |= {
            row.matrix + " agreement": f"{row.agreement:.2f} {row.verdict}" for row in learned.agreement.itertuples()
        }
    return figures


def time_large_plant(name: str, overrides: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_plant(Path(scratch), sensors=500, rows=3000, step="1min")
        recording = stgraph.read(Path(scratch, "plant.yaml"), Path(scratch, "export.csv"))
    forecaster = stgraph.train(recording.plant.file, recording, name, overrides=overrides).forecaster
    started = time.process_time()
    influence = Influence(forecaster, recording)
    middle, lags = time.process_time(), influence.by_lag()
    timed = len(lags.drop_duplicates(["source", "target"]))
    print(f"{name}: influence {middle - started:.1f} s; lags of {timed} of {influence.strong.sum()} links", end=" ")
    print(f"{time.process_time() - middle:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--models", default="promix,mpnn,lagnet,ridge")
    parser.add_argument("--plant", default="random", help="random, noise, large (for timing) or a simulator")
    parser.add_argument("--edges", default="none", choices=["none", "wrong", "declared"])
    parser.add_argument("--seeds", default="200,201")
    parser.add_argument("--refit", action="store_true", help="also say how well halves of the rows agree")
    arguments = parser.parse_intermixed_args()
    for name in arguments.models.split(","):
        if arguments.plant == "large":
            time_large_plant(name, arguments.overrides)
            continue
        for seed in map(int, arguments.seeds.split(",")):
            plant, history, truth = known_plant(arguments.plant, seed, arguments.edges)
            model = stgraph.train(plant, history, name, overrides=arguments.overrides)
            figures = measure(model, history, truth, arguments.refit)
            print(name, seed, *(f"{key} {value};" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
