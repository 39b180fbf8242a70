"""Whether learning from other machines helps one with little history. docs/validation.md gives the method.

With the folder of the real plants as its argument, it also takes the two sinter strands as a fleet.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import stgraph
from stgraph.forecasting.scores import BacktestScore
from stgraph.plant.description import PlantFile
from stgraph.plant.loading import load_plant

SEEDS, OLD_MACHINES, OLD_ROWS, OWN_ROWS, TESTED_ROWS = range(200, 205), 3, 1000, 100, 400
STRANDS, STRAND_TRAINING_ROWS, STRAND_OWN_ROWS = ("sinter-strand", "sinter-strand-b"), 4000, 400
DRYER = PlantFile.parse(
    {"name": "dryer", "step": "1min", "window": 12, "horizon": 6, "targets": "moisture", "controls": "burner"}
    | {"stages": {"all": ["burner", "feed", "temp", "moisture"]}}
)
FLEETS = {  # how far the levels lie apart, in the sensors' own deviations or so, and how far the gains do
    "at one level": (0, 0),
    "levels apart": (10, 0),
    "and gains 30% apart": (10, 0.3),
}


def dryer(rng: np.random.Generator, rows: int, start: int, levels: float, gains: float) -> pd.DataFrame:
    """The burner and the feed set the temperature, which the moisture follows."""
    count = rows + 100
    burner = rng.normal(size=count // 15 + 1).repeat(15)[:count]
    feed = lfilter([0.44], [1, -0.9], rng.normal(size=count))
    temp = lfilter([0, 0, 0, 0.3], [1, -0.7], (1 + gains * rng.normal()) * burner + feed)
    moisture = lfilter([0, 0, -0.2], [1, -0.8], (1 + gains * rng.normal()) * temp + rng.normal(size=count))
    readings = np.column_stack([burner, feed, temp, moisture])[100:] + [0, 0, 0.1, 0.05] * rng.normal(size=(rows, 4))
    table = pd.DataFrame(readings + 50 + levels * rng.normal(size=4), columns=DRYER.stages["all"])
    return table.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(start, start + rows), "min"))


def compare(plant: PlantFile, others: pd.DataFrame, own: pd.DataFrame, known_rows: int) -> dict[str, float]:
    """The relative MAE after `known_rows` of `own`. No model sees a row of any machine from that time on."""
    fleet, since = plant.changed({"data": {"fleet": "machine"}}), own["time"].iloc[known_rows]
    others, named = others[others["time"] < since], own.assign(machine="own")
    models = {
        "alone": (stgraph.train(plant, own[:known_rows], "ridge"), own),
        "in the fleet": (stgraph.train(fleet, pd.concat([others, named[:known_rows]]), "ridge"), named),
        "new to the fleet": (stgraph.train(fleet, others, "ridge"), named),
    }
    scores = {}
    for name, (model, data) in models.items():
        list(model.backtest_in_pieces(data, since, score=(score := BacktestScore(model.plant.targets))))
        scores[name] = score.to_frame()["relative_mae"].mean()
    return scores


def made_up(levels: float, gains: float, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    others = [dryer(rng, OLD_ROWS, 0, levels, gains).assign(machine=str(number)) for number in range(OLD_MACHINES)]
    own = dryer(rng, OWN_ROWS + TESTED_ROWS, OLD_ROWS - OWN_ROWS, levels, gains)
    return compare(DRYER, pd.concat(others), own, OWN_ROWS)


def strands(folder: Path) -> dict[str, dict[str, float]]:
    tables = [pd.read_csv(folder / name / "data.csv", parse_dates=["time"]) for name in STRANDS]
    plant, results = load_plant(folder / STRANDS[0] / "plant.yaml"), {}
    for name, own, other in zip(STRANDS, tables, tables[::-1], strict=True):
        for rows in (STRAND_OWN_ROWS, STRAND_TRAINING_ROWS):
            scores = compare(plant, other.assign(machine="other"), own[STRAND_TRAINING_ROWS - rows :], rows)
            results[f"{name}, {rows} rows"] = scores
    return results


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    results = {
        name: pd.DataFrame([made_up(*apart, seed) for seed in SEEDS]).mean().to_dict() for name, apart in FLEETS.items()
    }
    print(pd.DataFrame(results | (strands(Path(sys.argv[1])) if sys.argv[1:] else {})).T.round(3))
