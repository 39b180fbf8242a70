"""Charts of relative errors, for benchmarks and studies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stgraph.formatting import duration
from stgraph.identification.regimes import NAMES
from stgraph.plant.plant import Plant
from stgraph.report.charts import Chart, curve, curves, heatmap, heatmaps

RELATIVE = "error relative to the last value"
CEILING = 1.5  # of relative errors; what is far worse than the last value would squash the rest
REGIME_POINTS = 400
FAULT_AXES = {
    "dropout": "share of the time that each sensor is silent",
    "noise": "noise, as a share of each sensor's deviation",
    "spikes": "share of readings with a spike",
}


def errors_by_step(by_step: pd.DataFrame, plant: Plant) -> Chart:
    step = "one event" if plant.file.step == "event" else duration(plant.step.total_seconds())
    return _by_model(by_step, f"steps ahead (a step is {step})", CEILING) | {"xFormat": "whole"}


def stress_curves(stress: pd.DataFrame) -> dict[str, Chart]:
    charts, models = {}, stress["model"].unique()
    for fault, label in FAULT_AXES.items():
        scores = stress[stress["fault"] == fault].pivot(index="level", columns="model", values="relative_mae")
        charts[fault.capitalize()] = _by_model(scores[models], label, 2 * CEILING) | {"xFormat": "share", "height": 280}
    return charts


def _by_model(scores: pd.DataFrame, x_title: str, ceiling: float) -> Chart:
    """A line for each column, the winner first."""
    lines = []
    for place, (model, column) in enumerate(scores.items()):
        known, mode = column.dropna(), "lines+markers" if column.count() <= 24 else "lines"
        name = str(model) + " (off scale)" * bool(place and known.min() > ceiling)
        lines.append(curve(name, known.index, known, mode=mode, width=1.3 if place else 3))
    values = np.append(scores.to_numpy(), 1)
    low, high = np.nanmin(values), max(values[values <= ceiling].max(), scores.iloc[:, 0].max())
    return curves(lines, x_title, RELATIVE, rule=["y", 1], yRange=[max(0, low - 0.05), high + 0.05])


def errors_by_sensor(by_sensor: pd.DataFrame, links: Sequence[str]) -> Chart:
    table = by_sensor.pivot(index="sensor", columns="model", values="relative_mae")
    table = table.loc[by_sensor["sensor"].unique(), by_sensor["model"].unique()].rename_axis(index=None, columns=None)
    return heatmaps(table, {RELATIVE.capitalize(): heatmap(table, centre=1, reach=1)}, links)


def regime_shares(regimes: pd.DataFrame) -> Chart:
    """The three memberships, stacked. A long record is averaged over equal stretches, and a gap stays empty."""
    times = regimes["time"].dt.tz_localize(None)
    stretch = max((times.max() - times.min()) / REGIME_POINTS, times.diff().median())
    shares, labels = (
        regimes[list(NAMES)].set_index(times).resample(stretch).mean().fillna(0),
        regimes["regime"].dropna(),
    )
    layers = [
        curve(f"{name}, {(labels == name).mean():.0%} of rows", shares.index, shares[name], tone=tone, shape="hv")
        for name, tone in zip(NAMES, ["green", "orange", "red"], strict=True)
    ]
    return curves(layers, "", "membership", stacked=True, yRange=[0, 1])
