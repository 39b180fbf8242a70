"""A forecast in a few lines, for the terminal."""

import pandas as pd

from stgraph.plant.names import printable

MOST_TARGETS = 20


def summary(forecast: pd.DataFrame, level: float) -> str:
    """Each target's first and last step."""
    targets, steps = forecast.sensor.unique(), forecast.groupby("sensor").step
    at_ends = (forecast.step == steps.transform("min")) | (forecast.step == steps.transform("max"))
    shown = forecast[at_ends & forecast.sensor.isin(targets[:MOST_TARGETS])].sort_values("sensor", kind="stable")
    table = shown.filter(["sensor", "plan", "time", "forecast", "lower", "upper"])
    lines = [f"From {forecast.origin.iloc[0]}, with {level:.0%} intervals:"]
    lines += map(printable, table.to_string(index=False, float_format="{:.6g}".format).split("\n"))
    if len(targets) > MOST_TARGETS:
        lines.append(f"and {len(targets) - MOST_TARGETS} more targets")
    return "\n".join(lines)
