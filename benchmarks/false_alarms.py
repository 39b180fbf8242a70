"""The share of normal rows that alarm, with 1% chosen, after training records of 200 to 100,000 rows.

python -m benchmarks.false_alarms [PLANTS] [--development]

Made-up plants are stationary, so the chosen rate is the truth. Each real plant in PLANTS is monitored on the rows that
follow its record, which hold whatever upsets it had.
"""

import argparse
import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import stgraph
from benchmarks.large_plant import write_plant

MODEL = "last"  # every model has the same normal operation, so the quickest serves
TRIALS = {200: 6, 1000: 4, 10_000: 2, 100_000: 1}  # training rows, and seeds
MONITORED, REAL_MONITORED = 10_000, 1000
DEVELOPMENT = ("sinter-strand", "furnace-gas", "continuous-line", "debutanizer", "winding", "glass-furnace")
DEVELOPMENT += ("gas-turbine", "tclab")


def rate(plant, training, later):
    try:
        model = stgraph.train(plant, training, MODEL)
    except stgraph.StgraphError:  # too few rows for the plant's horizon
        return np.nan
    return model.monitor(later).alarms["alarm"].mean()


def made_up(development):
    """Consecutive stretches of one long history of 20 sensors: a chain of lags, two setpoints and a held assay."""
    with tempfile.TemporaryDirectory() as name:
        write_plant(folder := Path(name), 20, 2 * (max(TRIALS) + 2 * MONITORED), "1min")
        history = pd.read_csv(folder / "export.csv", parse_dates=["time"])
        history = history[: len(history) // 2] if development else history[len(history) // 2 :]
        for rows, seeds in TRIALS.items():
            for start in range(0, seeds * (rows + MONITORED), rows + MONITORED):
                training, later = history[start:][:rows], history[start + rows :][:MONITORED]
                yield "made up", rows, rate(folder / "plant.yaml", training, later)


def real(plants, development):
    for folder in sorted(path.parent for path in plants.glob("*/task.json")):
        if development and folder.name not in DEVELOPMENT:
            continue
        frame = pd.read_csv(folder / "data.csv")
        frame = frame[: json.loads((folder / "task.json").read_text())["train_rows"]] if development else frame
        for rows in (200, 1000):  # few have many more, and `benchmarks.monitoring` has records of 9,000 and 13,000
            if len(frame) >= rows + REAL_MONITORED / 2:
                later = frame[rows:][:REAL_MONITORED]
                yield folder.name, rows, rate(folder / "plant.yaml", frame[:rows], later)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plants", type=Path, nargs="?")
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("stgraph").setLevel("ERROR")
    trials = real(arguments.plants, arguments.development) if arguments.plants else made_up(arguments.development)
    table = pd.DataFrame(trials, columns=["plant", "rows", "alarms"]).eval("alarms = 100 * alarms")
    print(table.pivot_table("alarms", "plant", "rows").round(2))
    print(table.groupby("rows")["alarms"].agg(["count", "mean", "median", np.min, np.max]).round(2))
