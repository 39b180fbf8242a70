"""Each target's skill over time, on the monitoring page."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from stgraph.plant.plant import MACHINE, Plant
from stgraph.report.explorer import Explorer, Line, Trend, parts_of, view
from stgraph.report.tables import Table, Tagged, titled

SKILL = "skill-chart"
SCORES = {"recent": "Recent", "validation": "In validation"}
DECIMALS = 2


def latest_skill(skill: pd.DataFrame, plant: Plant) -> pd.DataFrame:
    """How each target stands at the end, those that call for retraining and then the worst first, with a `link`."""
    latest = skill.drop_duplicates(skill.columns.intersection([MACHINE, "sensor"]), keep="last")
    parts = pd.factorize(latest[MACHINE])[0].tolist() if MACHINE in latest else [0] * len(latest)
    links = [
        view(SKILL, [plant.targets.index(name)], part=part) for name, part in zip(latest["sensor"], parts, strict=True)
    ]
    units = [plant.details[name].unit for name in latest["sensor"]]
    return latest.assign(link=links, unit=units).sort_values(["retrain", "recent"], ascending=False, kind="stable")


def skill_table(latest: pd.DataFrame) -> Table:
    calls = pd.Series([Tagged("retrain", "bad") if call else None for call in latest["retrain"]], latest.index, object)
    columns = {"sensor": "Target", MACHINE: "Machine", "mae": "MAE of the last period", "unit": "Unit"}
    table = titled(latest.assign(retrain=calls), columns | SCORES | {"retrain": "Advice"})
    return Table(table, dict.fromkeys(SCORES.values(), ".2f"), list(latest["link"]), "the table of skill")


def skill_explorer(skill: pd.DataFrame, plant: Plant, start: str) -> Explorer:
    """A row for each period, at its end."""
    keys = list(skill.columns.intersection([MACHINE, "end"]))
    periods, row = skill[keys].drop_duplicates(), skill.groupby(keys, sort=False, observed=True).ngroup().to_numpy()

    def series() -> Iterator[Trend]:
        places, scores = skill.groupby("sensor").indices, skill[["relative_mae", *SCORES, "retrain"]].to_numpy(float)
        for target in plant.targets:
            table, own = np.full((len(periods), scores.shape[1]), np.nan), places.get(target, [])
            table[row[own]] = scores[own].round(DECIMALS)
            period, recent, validation, retrain = table.T
            lines = [
                Line("a period", "estimate", period, "faint"),
                Line("recent", "forecast", recent),
                Line("in validation", "reference", validation, "ink"),
                Line("retraining would pay", "rejected", np.where(retrain == 1, recent, np.nan)),
            ]
            yield Trend(target, "", lines, options={"limits": [{"name": "the last value", "value": 1}]})

    longest = (skill["end"] - skill["start"]).max() // plant.step
    parts, times = parts_of(periods[MACHINE]) if MACHINE in periods else {}, pd.DatetimeIndex(periods["end"])
    return Explorer(SKILL, plant, times, plant.targets, series(), parts=parts, start=start, stride=2 * longest + 1)
