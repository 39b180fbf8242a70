"""Soft sensors beside a plant's usual inferential, on real plants whose targets are thinned to late, sparse assays.

docs/validation.md gives the method.
"""

import argparse
import json
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.signal import lfilter
from scipy.stats import gmean

import stgraph
from stgraph.arrays import Rows, Table

LINE = "Stage2.Output.Measurement{}.U.Actual"
# The plant, the target, whether its other targets may be read, the rows, and each (rows between assays, delay).
DEVELOPMENT = [
    ("debutanizer", "butane", True, None, [(30, 20), (12, 4), (6, 12)]),
    ("furnace-gas", "CO2", False, (0, 9000), [(48, 12), (24, 6)]),
    ("furnace-gas", "H2", True, (9000, 15000), [(72, 24), (18, 18)]),
    ("furnace-gas", "SKIN_TEMP_AVG", True, (12000, 21000), [(48, 6)]),
    ("gas-turbine", "nox", False, (0, 7000), [(96, 24), (24, 8)]),
    ("gas-turbine", "co", False, (14000, 20000), [(24, 24)]),
    ("gas-turbine", "nox", True, (20000, 26000), [(48, 4)]),
    ("sinter-strand", "wb24", False, None, [(60, 20), (15, 15)]),
    ("sinter-strand", "wb27", True, None, [(30, 10)]),
    ("continuous-line", LINE.format(0), False, None, [(20, 10)]),
    ("continuous-line", LINE.format(7), True, None, [(40, 20)]),
    ("winding", "tension1", False, None, [(30, 10)]),
    ("winding", "tension2", True, None, [(8, 8)]),
    ("glass-furnace", "t3", False, None, [(15, 5), (5, 10)]),
    ("tclab", "temp1", False, None, [(30, 15)]),
    ("tclab", "temp2", True, None, [(10, 20)]),
    ("batch-dryer", "DryerTemp", False, None, [(30, 10)]),
    ("oil-well", "oil", False, None, [(30, 7), (7, 3)]),
    ("oil-well", "water", True, None, [(14, 7)]),
]
TEST_ROWS = [
    ("debutanizer", "butane", True, None, [(30, 20), (10, 10)]),
    ("furnace-gas", "CO", False, None, [(48, 12), (22, 6)]),
    ("gas-turbine", "nox", False, None, [(168, 24), (31, 8)]),
    ("sinter-strand", "wb22", False, None, [(40, 20)]),
    ("continuous-line", LINE.format(2), False, None, [(20, 10)]),
    ("winding", "tension2", False, None, [(20, 10)]),
    ("glass-furnace", "t5", False, None, [(10, 5)]),
    ("tclab", "temp2", False, None, [(20, 10)]),
    ("batch-dryer", "CollectorTankLevel", False, None, [(20, 10)]),
    ("oil-well", "oil", False, None, [(14, 7)]),
]
UNSEEN = [
    ("aeration", "z7_ammonia", False, None, [(48, 12), (12, 6)]),
    ("aeration", "z9_nitrate", True, None, [(96, 24), (24, 24)]),
    ("evaporator", "dry_matter", True, None, [(120, 30), (30, 15), (5, 10)]),
    ("extruder", "melt_pressure", False, None, [(90, 30), (18, 12)]),
    ("extruder", "melt_temp", True, None, [(40, 10)]),
    ("furnace-silicon", "SI", True, None, [(24, 6), (4, 2)]),
    ("sinter-strand-b", "wb23", False, None, [(80, 20), (20, 20)]),
    ("sinter-strand-b", "wb26", True, None, [(30, 10)]),
]
SETS = {"development": DEVELOPMENT, "test-rows": TEST_ROWS, "unseen": UNSEEN}
LEARNED = 0.65  # the share of a development case's rows, which are all training rows, that it is fitted on


@dataclass(frozen=True)
class Case:
    name: str
    plant: dict
    table: pd.DataFrame  # `time`, the inputs, and the assays as `lab`
    truth: Table
    train_rows: int
    delay: int


def cases(folder: Path, chosen: str) -> Iterator[Case]:
    for name, target, others, rows, schedules in SETS[chosen]:
        task = json.loads((folder / name / "task.json").read_text())
        described = yaml.safe_load((folder / name / "plant.yaml").read_text())
        table, train_rows = pd.read_csv(folder / name / "data.csv", parse_dates=["time"]), task["train_rows"]
        if chosen == "development":
            table = table[:train_rows][slice(*rows or [None])].reset_index(drop=True)
            train_rows = int(LEARNED * len(table))
        truth, table = table[target].to_numpy(), table.drop(columns=[target] if others else task["targets"])
        for spacing, delay in schedules:
            lab = np.where(np.arange(len(table)) % spacing == spacing // 2, truth, np.nan)
            plant = {key: described[key] for key in ("name", "step", "window")} | {
                "horizon": 1,
                "stages": {"plant": list(table.columns[1:]), "laboratory": ["lab"]},
                "targets": ["lab"],
                "sensors": {"lab": {"horizon": 0, "delay": (table.time[1] - table.time[0]).to_pytimedelta() * delay}},
            }
            label = f"{name} {target.removesuffix('.U.Actual')[-13:]} {spacing}/{delay}"
            yield Case(label, plant, table.assign(lab=lab), truth, train_rows, delay)


def inferential(case: Case, rows: Rows) -> Table:
    """Ridge on every lag in the window, plus a bias that moves halfway to each assay's residual.

    The penalty is the one with which that whole estimate errs least, over five blocks of the training assays. Inputs
    are held through gaps, and kept within their training range.
    """
    inputs, lab = case.table.drop(columns=["time", "lab"]).ffill(), case.table.lab.to_numpy()
    seen = inputs[: case.train_rows]
    inputs = (inputs.clip(seen.min(), seen.max(), axis=1) - seen.mean()) / seen.std()
    table, lags = inputs.loc[:, seen.std() > 1e-9].fillna(0).to_numpy(), np.arange(case.plant["window"])

    def lagged(at: Rows) -> Table:
        return table[(at[:, None] - lags).clip(0)].reshape(len(at), -1)

    sampled = np.flatnonzero(np.isfinite(lab))
    features, assays, learned = lagged(sampled), lab[sampled], np.flatnonzero(sampled < case.train_rows)

    def estimates(fitted: Rows, penalties: Table, at: Rows) -> Table:
        centre, level = features[fitted].mean(axis=0), assays[fitted].mean()
        left, values, right = np.linalg.svd(features[fitted] - centre, full_matrices=False)
        weights = right.T @ (values / (values**2 + penalties[:, None]) * ((assays[fitted] - level) @ left)).T
        residuals = assays[:, None] - level - (features - centre) @ weights
        bias = np.vstack([0 * residuals[:1], lfilter([0.5], [1, -0.5], residuals, axis=0)])
        return level + (lagged(at) - centre) @ weights + bias[(sampled + case.delay).searchsorted(at, "right")]

    penalties = np.logspace(-2, 5, 15)
    errors = sum(
        abs(estimates(np.setdiff1d(learned, block), penalties, sampled[block]) - assays[block, None]).sum(axis=0)
        for block in np.array_split(learned, 5)
    )
    return estimates(learned, penalties[[np.argmin(errors)]], rows)[:, 0]


def scores(case: Case, found: pd.DataFrame) -> dict[str, float]:
    """Of a backtest, on every row that has a true value."""
    rows = pd.Index(case.table.time).get_indexer(found.time)
    rows, found = rows[known := np.isfinite(case.truth[rows])], found[known]
    truth = case.truth[rows]
    ours, theirs = found.forecast.to_numpy() - truth, inferential(case, rows) - truth
    return {
        "assays": case.table.lab[: case.train_rows].count(),
        "rows": len(rows),
        "mae_ratio": abs(ours).mean() / abs(theirs).mean(),
        "rmse_ratio": np.linalg.norm(ours) / np.linalg.norm(theirs),
        "coverage": np.mean((found.lower <= truth) & (truth <= found.upper)),
    }


def measure(case: Case) -> dict[str, float]:
    started = time.process_time()
    model = stgraph.train(case.plant, case.table[: case.train_rows])
    seconds = time.process_time() - started
    return scores(case, model.backtest(case.table, since=case.table.time[case.train_rows])) | {"train_seconds": seconds}


def summary(table: pd.DataFrame) -> str:
    return (
        f"MAE {gmean(table.mae_ratio):.3f} and RMSE {gmean(table.rmse_ratio):.3f} of the inferential's, in the "
        f"geometric mean; worst MAE {table.mae_ratio.max():.2f}; coverage {table.coverage.mean():.1%}, from "
        f"{table.coverage.min():.1%} to {table.coverage.max():.1%}, and within 87 to 93% in "
        f"{table.coverage.between(0.87, 0.93).sum()} of {len(table)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder for each plant, as for accuracy.py")
    parser.add_argument("sets", nargs="+", choices=list(SETS))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for chosen in arguments.sets:
        table = pd.DataFrame({case.name: measure(case) for case in cases(arguments.folder, chosen)}).T
        print(table.round(3).to_string(), f"{chosen}: {summary(table)}", sep="\n", flush=True)


if __name__ == "__main__":
    main()
