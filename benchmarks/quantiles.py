"""Score quantiles beside Chronos-2's, a blend with it, and the chance of going off spec.

It reads the backtests that `accuracy.py --keep` has left. docs/validation.md gives the method.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

LEVELS = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
COLUMNS = [f"q{level}" for level in LEVELS]
KEYS = ["origin", "step", "sensor"]
SPEC = [0.05, 0.95]  # quantiles of the training rows
CHANCES = [0, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 1]
CONTEXT = 256
SERIES, FEWEST, MOST = 600, 16, 60  # Chronos-2's cost grows with the sensors, so a large plant gets fewer origins


def load(task: Path) -> tuple[pd.DataFrame, dict]:
    data = pd.read_csv(task / "data.csv", index_col="time")
    return data.set_axis(pd.to_datetime(data.index, format="ISO8601")), json.loads((task / "task.json").read_text())


def specs(data: pd.DataFrame, about: dict) -> pd.DataFrame:
    return data[: about["train_rows"]][about["targets"]].quantile(SPEC)


def write_plant(task: Path, file: Path) -> None:
    """The task's plant file, with a spec for each target. It changes no forecast."""
    plant = yaml.safe_load((task / "plant.yaml").read_text())
    sensors = plant.setdefault("sensors", {})
    for target, limits in specs(*load(task)).items():
        sensors[target] = sensors.get(target, {}) | {"spec": limits.tolist()}
    file.write_text(yaml.safe_dump(plant, sort_keys=False))


def chronos_quantiles(task: Path, cache: Path) -> pd.DataFrame:
    """From evenly spread test origins, through its makers' own pipeline, and with every sensor. Kept in `cache`."""
    if (file := cache / f"{task.name}.parquet").exists():
        return pd.read_parquet(file)
    from chronos import Chronos2Pipeline

    data, about = load(task)
    targets, horizon, count = about["targets"], about["horizon"], np.clip(SERIES // data.shape[1], FEWEST, MOST)
    origins = np.array(about["origins"])[np.linspace(0, len(about["origins"]) - 1, count).round().astype(int)]
    inputs = []
    for origin in origins:
        past, future = data[max(0, origin + 1 - CONTEXT) : origin + 1], data[origin + 1 : origin + 1 + horizon]
        inputs.append(
            {
                "target": past[targets].to_numpy().T,
                "past_covariates": {name: past[name].to_numpy() for name in data if name not in targets},
                "future_covariates": {name: future[name].to_numpy() for name in about["controls"]},
            }
        )
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    found, _ = pipeline.predict_quantiles(inputs, horizon, LEVELS, batch_size=48)
    index = pd.MultiIndex.from_product([data.index[origins], range(1, horizon + 1), targets], names=KEYS)
    table = pd.DataFrame(np.stack(found).swapaxes(1, 2).reshape(len(index), -1), index, COLUMNS)
    cache.mkdir(parents=True, exist_ok=True)
    table.to_parquet(file)
    return table


def pinball(quantiles: pd.DataFrame, actual: pd.Series) -> pd.Series:
    errors = -quantiles[COLUMNS].sub(actual, axis=0)
    return (errors * (LEVELS - (errors < 0))).mean(axis=1)


def beside_chronos(table: pd.DataFrame, chronos: pd.DataFrame) -> dict[str, float]:
    """On its origins. A ratio is each target's, averaged; the blend is half of each, for every plant."""
    ours = table.set_index(KEYS).reindex(chronos.index).dropna(subset="actual")
    theirs, actual = chronos.loc[ours.index], ours.actual
    forecasts = {"ours": ours.forecast, "chronos": theirs["q0.5"], "blend": (ours.forecast + theirs["q0.5"]) / 2}
    losses = {name: abs(each - actual) for name, each in forecasts.items()}
    losses |= {"our pinball": pinball(ours, actual), "its pinball": pinball(theirs, actual)}
    mean = pd.DataFrame(losses).groupby("sensor", observed=True).mean()
    return {
        "pinball/chronos": (mean["our pinball"] / mean["its pinball"]).mean(),
        "mae/chronos": (mean.ours / mean.chronos).mean(),
        "blend/ours": (mean.blend / mean.ours).mean(),
        "chronos below": (actual < theirs["q0.05"]).mean(),
        "chronos above": (actual > theirs["q0.95"]).mean(),
    }


def off_spec(table: pd.DataFrame, data: pd.DataFrame, about: dict) -> pd.DataFrame:
    """Whether each value lay off spec, and the chances given for that.

    `climatology` is the share in the training rows. `persistence` is the state at the origin, and `markov` the share
    of training rows that lay off spec so many steps after that state.
    """
    limits, parts = specs(data, about), []
    for target, rows in table.groupby("sensor", observed=True):
        (low, high), values = limits[target], data[target]
        state = (~values.between(low, high)).astype(float).where(values.notna())
        past, now = state[: about["train_rows"]], state.ffill()[rows.origin].to_numpy()
        later = pd.DataFrame({step: past.shift(-step).groupby(past).mean() for step in rows.step.unique()})
        markov = later.stack().reindex(zip(now, rows.step, strict=True)).fillna(past.mean()).to_numpy()
        chances = {"ours": rows.p_off_spec, "climatology": past.mean(), "persistence": now, "markov": markov}
        parts.append(pd.DataFrame({"off": 1.0 * ~rows.actual.between(low, high)} | chances))
    return pd.concat(parts)


def scores(task: Path, table: pd.DataFrame, chronos: pd.DataFrame) -> tuple[dict[str, float], pd.DataFrame]:
    """The figures of a backtest that has `COLUMNS` and `p_off_spec`, and the bins of its reliability diagram."""
    table = table.dropna(subset="actual").astype({"sensor": str, "step": int})
    chances = off_spec(table, *load(task))
    brier = (chances.drop(columns="off").sub(chances.off, axis=0) ** 2).mean()
    figures = {"below": (table.actual < table.lower).mean(), "above": (table.actual > table.upper).mean()}
    figures |= beside_chronos(table, chronos)
    figures |= {f"brier/{name}": brier.ours / score for name, score in brier.drop("ours").items()}
    bins = chances.assign(share=1)[["share", "ours", "off"]].groupby(pd.cut(chances.ours, CHANCES), observed=False)
    return figures, bins.sum() / len(chances)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder for each task")
    parser.add_argument("kept", type=Path, help="holds TASK.parquet, the backtest of each")
    parser.add_argument("cache", type=Path, help="for Chronos-2's quantiles, which take a minute a task")
    arguments = parser.parse_args()

    figures, bins = {}, 0
    for file in sorted(arguments.kept.glob("*.parquet")):
        task = arguments.folder / file.stem
        figures[task.name], own = scores(task, pd.read_parquet(file), chronos_quantiles(task, arguments.cache))
        bins += own
    table = pd.DataFrame(figures).T
    table.loc["all"] = table.mean().mask(table.columns.str.contains("/"), np.exp(np.log(table.clip(1e-9)).mean()))
    print(table.round(3).to_string(), "Ratios are averaged geometrically. Reliability, each plant alike:", sep="\n")
    reliability = {"share": bins.share / len(figures), "given": bins.ours / bins.share, "found": bins.off / bins.share}
    print(pd.DataFrame(reliability).round(3).to_string())


if __name__ == "__main__":
    main()
