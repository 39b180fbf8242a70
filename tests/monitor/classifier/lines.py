"""Runs of the tank with known anomalies, and settings that learn them in a second or two."""

import numpy as np
import pandas as pd

from tests.plants import tank_history

ROWS = 300
QUICK = {"windows": 1500, "stride": 2, "clusters": [4, 6, 8], "baselines": False}
TRAINER = {"max_steps": 150, "validate_every": 50, "batch_size": 32, "learning_rate": 0.02}


def quick(**changes):
    return {"classifier": QUICK | changes}


def network(**changes):
    return quick(units=12, **changes) | {"trainer": TRAINER}


def tank_runs(count=12, seed=0):
    """The history, with each row's `run` and `truth`, and the episodes. Every third run is sound."""
    runs, episodes = [], []
    for number in range(count):
        run = tank_history(ROWS, 1000 * seed + number).assign(run=f"B{number + 1}", truth="normal")
        run["time"] += pd.Timedelta(days=number)
        start = 60 + 7 * number % 50
        rows, kind = slice(start, start + 149), ["normal", "leak", "hunting"][number % 3]
        if kind == "leak":
            run.loc[rows, "level"] -= 8
        elif kind == "hunting":
            run.loc[rows, "outlet_temp"] += 12 * np.sin(np.arange(150) / 2.5)
        run.loc[rows, "truth"] = kind
        runs.append(run)
        episodes += [(run["time"][rows.start], run["time"][rows.stop], kind)] * (kind != "normal")
    return pd.concat(runs, ignore_index=True), pd.DataFrame(episodes, columns=["start", "end", "label"])


def run_labels(history):
    """`run,label` with each run's anomaly."""
    kinds = history.groupby("run", sort=False)["truth"].agg(lambda truth: truth.iloc[len(truth) // 2])
    return kinds.rename("label").reset_index()
