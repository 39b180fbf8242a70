"""Time every command, and its Python call, from a small plant to a year of 580 sensors. See docs/validation.md.

python -m benchmarks.commands FOLDER [--sizes small,580-year] [--only train,monitor] [--python]
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

YEAR = 525_600
SIZES = {  # sensors, rows and step
    "small": (20, 10_080, "1min"),
    "60-short": (60, 6000, "1min"),
    "600-short": (600, 6000, "1min"),
    "580-tenth": (580, YEAR // 10, "1min"),
    "580-year": (580, YEAR, "1min"),
    "200-year": (200, YEAR // 5, "5min"),
    "2000-year": (2000, YEAR // 5, "5min"),
}
DATA, OUT = "--data export.csv", "--overwrite --out"
MODEL, READ = "stgraph.load('model')", "model = stgraph.load('model'); rows = model.read('export.csv')"
# The command, if there is one, and the Python call. In order: `train` saves the model that those after it use.
WORK = {
    "init": (f"init export.csv {OUT} draft.yaml", "stgraph.init('export.csv')"),
    "check": (f"check plant.yaml {DATA}", "stgraph.check('plant.yaml', 'export.csv')"),
    "train": (f"train plant.yaml {DATA} {OUT} model", "stgraph.train('plant.yaml', 'export.csv')"),
    "benchmark": (
        f"benchmark plant.yaml {DATA} --models last,ridge {OUT} benchmark",
        "stgraph.benchmark('plant.yaml', 'export.csv', ['last', 'ridge'])",
    ),
    "forecast": (f"forecast model {DATA} {OUT} forecast.csv", f"{MODEL}.forecast('export.csv')"),
    "explain": (f"forecast model {DATA} --explain {OUT} explained.csv", f"{MODEL}.explain('export.csv')"),
    "backtest": (f"backtest model {DATA} {OUT} backtest.parquet", f"{MODEL}.backtest('export.csv')"),
    "graph": (f"graph model {DATA} --no-refit {OUT} graph", f"{MODEL}.graph('export.csv')"),
    "gains": (None, f"from stgraph.identification.identify import identify; {READ}; identify(rows).gains()"),
    "influence": (
        None,
        f"from stgraph.interpret.influence import Influence; {READ}; Influence(model.forecaster, rows)",
    ),
    "monitor": (f"monitor model {DATA} {OUT} monitor.parquet", f"{MODEL}.monitor('export.csv')"),
    "advise": (
        f"advise model {DATA} --goal u000_out=0..1 --move u000_sp2 {OUT} plan.csv",
        f"{MODEL}.advise('export.csv', {{'u000_out': (0, 1)}}, move=['u000_sp2'])",
    ),
    "export": (f"export model {OUT} model.onnx", f"{MODEL}.export('model.onnx', overwrite=True)"),
    "classify": (
        f"classify plant.yaml {DATA} --labels labels.csv {OUT} classes",
        "stgraph.classify('plant.yaml', 'export.csv', 'labels.csv')",
    ),
    "tune": (f"tune plant.yaml {DATA} --trials 2 {OUT} tuned", "stgraph.tune('plant.yaml', 'export.csv', trials=2)"),
    "run": (
        f"run qdi --plant plant.yaml {DATA} seeds=1 {OUT} study",
        "stgraph.run('qdi', 'plant.yaml', 'export.csv', overrides=['seeds=1'])",
    ),
    # A year later, so that the rows are new to the model. `monitor --adapt` would wait for a drift.
    "adapt": (
        None,
        f"import dataclasses, datetime; {READ}; "
        "model.adapt(dataclasses.replace(rows, times=rows.times + datetime.timedelta(366)), trials=1)",
    ),
}
EPISODES, EPISODE_ROWS = 40, 60


def write_labels(path: Path, rows: int, step: str) -> None:
    """Episodes of two classes at even intervals. Nothing happens in them, so only the time is of interest."""
    first, step_length = datetime(2025, 1, 1), timedelta(minutes=int(step.removesuffix("min")))
    starts = [first + step_length * (rows * number // EPISODES) for number in range(EPISODES)]
    lines = [f"{start},{start + EPISODE_ROWS * step_length},kind {n % 2}" for n, start in enumerate(starts)]
    path.write_text("\n".join(["start,end,label", *lines]))


def measure(arguments: list[str], log: Path) -> str:
    """The wall time, CPU time and peak memory of a fresh interpreter."""
    started = time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen([sys.executable, *arguments], cwd=log.parent, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    seconds, busy = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    failure = f"  FAILED {log.read_text().splitlines()[-1:]}" if status else ""
    return f"{seconds:7.1f} s {busy:7.1f} s of CPU {usage.ru_maxrss / 2**20:5.1f} GB{failure}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the exports and results are kept: about 10 GB")
    parser.add_argument("--sizes", default=",".join(SIZES))
    parser.add_argument("--only", default=",".join(WORK))
    parser.add_argument("--python", action="store_true", help="time the Python calls, after the commands have run")
    options = parser.parse_args()
    for size in options.sizes.split(","):
        folder = options.folder / size
        if not (folder / "plant.yaml").exists():
            subprocess.run([sys.executable, "-m", "benchmarks.large_plant", folder, *map(str, SIZES[size])], check=True)
        write_labels(folder / "labels.csv", *SIZES[size][1:])
        for name in options.only.split(","):
            for unfinished in folder.glob(".*.unfinished"):  # or a killed run would be resumed, and seem quick
                shutil.rmtree(unfinished)
            words, call = WORK[name]
            in_python = options.python or not words
            arguments = ["-c", f"import stgraph; {call}"] if in_python else ["-m", "stgraph", *words.split()]
            print(f"{size:<10} {name:<10} {measure(arguments, folder / f'{name}.log')}", flush=True)


if __name__ == "__main__":
    main()
