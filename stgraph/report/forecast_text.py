"""A forecast or a backtest's score in a few lines, for the terminal."""

import pandas as pd

from stgraph.plant.names import printable
from stgraph.plant.plant import MACHINE

MOST_TARGETS, MOST_MACHINES = 20, 10


def summary(forecast: pd.DataFrame, level: float) -> str:
    """Each target's first and last step, machine by machine in a fleet."""
    if MACHINE not in forecast:
        return _summary(forecast, level, "From")
    machines = list(forecast.groupby(MACHINE, observed=True))
    parts = [_summary(rows, level, printable(f"Machine {name}, from")) for name, rows in machines[:MOST_MACHINES]]
    more = len(machines) - MOST_MACHINES
    return "\n\n".join(parts + [f"and {more:,} more machines"] * (more > 0))


def _summary(forecast: pd.DataFrame, level: float, lead: str) -> str:
    targets, steps = forecast.sensor.unique(), forecast.groupby("sensor").step
    at_ends = (forecast.step == steps.transform("min")) | (forecast.step == steps.transform("max"))
    shown = forecast[at_ends & forecast.sensor.isin(targets[:MOST_TARGETS])].sort_values("sensor", kind="stable")
    table = shown.filter(["sensor", "plan", "time", "forecast", "lower", "upper"])
    lines = [f"{lead} {forecast.origin.iloc[0]}, with {level:.0%} intervals:"]
    lines += map(printable, table.to_string(index=False, float_format="{:.6g}".format).split("\n"))
    if len(targets) > MOST_TARGETS:
        lines.append(f"and {len(targets) - MOST_TARGETS} more targets")
    return "\n".join(lines)


def score_summary(score: pd.DataFrame, level: float) -> str:
    """`BacktestScore`'s table. Where there are many targets, the worst are listed."""
    titles = {False: "Unseen rows", True: "Rows that the model learned from, so too good"}
    names = {"mae": "MAE", "relative_mae": "MAE / last value's", "coverage": f"in {level:.0%} interval"}
    lines = []
    for learned, rows in score.groupby("learned"):
        relative = rows["relative_mae"].mean()
        ratio = f"{relative:.3f} times the MAE of repeating the last value"
        lines.append(f"{titles[bool(learned)]}: {'no target moved' if pd.isna(relative) else ratio}")
        shown = rows.sort_values("relative_mae", ascending=False)[:MOST_TARGETS].sort_index().drop(columns="learned")
        table = shown.assign(coverage=shown["coverage"].map("{:.1%}".format)).rename(columns=names)
        lines += map(printable, table.to_string(index=False, na_rep="-", float_format="{:.4g}".format).split("\n"))
        if len(rows) > MOST_TARGETS:
            lines.append(f"and {len(rows) - MOST_TARGETS} more {'' if MACHINE in rows else 'targets, '}which do better")
    if score["learned"].all():
        lines.append("No unseen row has a measurement to score; backtest on data from after the training rows.")
    return "\n".join(lines)
