"""Score a model on forecasting tasks through the command, as a user would. docs/validation.md gives the method."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.quantiles import LEVELS, write_plant


def run(*words: object) -> str:
    return subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True, text=True).stdout


def measure(task: Path, model: str, overrides: list[str], scratch: Path, keep: Path | None) -> dict[str, float]:
    lines = (task / "data.csv").read_text().splitlines(keepends=True)
    seen = 1 + json.loads((task / "task.json").read_text())["train_rows"]
    training, saved, forecasts = scratch / "training.csv", scratch / "model", scratch / "forecasts.csv"
    training.write_text("".join(lines[:seen]))
    write_plant(task, plant := scratch / "plant.yaml")
    started = time.perf_counter()
    run("-m", "stgraph", "train", plant, "--data", training, "--model", model, "--out", saved, *overrides)
    seconds = time.perf_counter() - started
    since = lines[seen].partition(",")[0]
    asked = "--since", since, "--quantiles", ",".join(map(str, LEVELS))
    run("-m", "stgraph", "backtest", saved, "--data", task / "data.csv", *asked, "--out", forecasts)
    rows = pd.read_csv(forecasts).dropna()
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        rows.assign(origin=pd.to_datetime(rows.origin, format="ISO8601")).to_parquet(keep / f"{task.name}.parquet")
    score = float(run(task.parent / "score.py", task, forecasts))
    best = min(json.loads((task.parent / "anchors.json").read_text())[task.name].values())
    coverage = rows.actual.between(rows.lower, rows.upper).mean()
    seconds_in_all = time.perf_counter() - started
    fixed = scratch / "fixed.csv"
    run(
        "-m", "stgraph", "backtest", saved, "--data", task / "data.csv", "--since", since, "--no-online", "--out", fixed
    )
    figures = {"score": score, "over_best_other": score / best, "coverage": coverage}
    figures["not_online"] = float(run(task.parent / "score.py", task, fixed)) / best
    return figures | {"train_seconds": seconds, "seconds": seconds_in_all}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds score.py, anchors.json and a folder for each task")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--only", default="", help="score only the tasks whose name contains this")
    parser.add_argument("--keep", type=Path, help="a folder for the backtests, which quantiles.py scores")
    arguments = parser.parse_intermixed_args()

    ratios = []
    for file in sorted(arguments.folder.glob(f"*{arguments.only}*/task.json".replace("**", "*"))):
        with tempfile.TemporaryDirectory() as scratch:
            figures = measure(file.parent, arguments.model, arguments.overrides, Path(scratch), arguments.keep)
        ratios.append((figures["over_best_other"], figures["not_online"]))
        print(f"{file.parent.name:<18}", *(f"{name} {value:.3f} " for name, value in figures.items()), flush=True)
    online, fixed = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"geometric mean over the best other tool: {online:.3f}, and {fixed:.3f} without learning online")


if __name__ == "__main__":
    main()
