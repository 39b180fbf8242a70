"""The monitoring report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from stgraph.arrays import row_blocks
from stgraph.formatting import duration
from stgraph.monitor.result import MonitoringResult
from stgraph.monitor.rows import Status
from stgraph.report.class_charts import confusion_chart, probability_chart
from stgraph.report.colours import BLUE, FAINT, INK, ORANGE, RED
from stgraph.report.figures import panels, styled
from stgraph.report.labels import shorten
from stgraph.report.page import MISSING, write_page

MOST_EVENTS, MOST_SENSORS, MOST_PLOTS, MOST_EDGES = 50, 30, 6, 30
MOST_POINTS, MOST_MACHINES = 1500, 8
RASTER_FROM = 400  # markers in one plot


def write_report(result: MonitoringResult, path: Path, machines: Mapping[str, MonitoringResult]) -> None:
    """Of a fleet, a table of all `machines`, and the sections of those with most alarms."""
    rows = [
        (name, len(own.times), own.alarms["alarm"].sum(), len(own.events), "yes" if own.drifted else "no")
        for name, own in machines.items()
    ]
    fleet = pd.DataFrame(rows, columns=["machine", "rows", "rows in alarm", "events", "drifted"])
    fleet = fleet.sort_values("rows in alarm", ascending=False, kind="stable")
    views = [_view(machines[name]) | {"machine": name} for name in fleet["machine"][:MOST_MACHINES]]
    write_page(
        "monitoring.html", path, plant=result.recording.plant, whole=result, fleet=fleet, views=views or [_view(result)]
    )


def _view(result: MonitoringResult) -> dict[str, Any]:
    sensors = result.sensors
    replaced = sensors["corrected"] + sensors["missing"]
    worst = sensors.loc[replaced[replaced > 0].sort_values(ascending=False, kind="stable").index]
    events = result.events.nlargest(MOST_EVENTS, "alarms") if len(result.events) else result.events
    suspects = list(dict.fromkeys(names[0] for names in events["suspects"]))[:MOST_PLOTS]
    repaired = worst.sort_values("corrected", ascending=False, kind="stable")["sensor"].tolist()[:MOST_PLOTS]
    return dict(
        machine=None,
        result=result,
        counts=sensors.sum(numeric_only=True),
        timeline=timeline(result),
        events=_event_table(events.sort_index()),
        suspects=readings(result, suspects) if suspects else None,
        repairs=readings(result, repaired) if repaired else None,
        sensors=worst.head(MOST_SENSORS),
        **_class_figures(result),
        dynamics=_dynamics_table(result.dynamics.dropna().head(MOST_EDGES)),
    )


def _class_figures(result: MonitoringResult) -> dict[str, Figure | None]:
    if result.classifier is None or result.classes is None:
        return {"probabilities": None}
    counts = result.classifier.confusion
    return {
        "probabilities": probability_chart({"Class probabilities": result.classes}, result.classifier.classes),
        "confusion": confusion_chart(counts) if counts.any(axis=None) else None,
    }


def _event_table(events: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "from": events["start"].map(str),
            "to": events["end"].map(str),
            "rows in alarm": events["alarms"],
            "peak score": events["peak"],
            "first suspect": [names[0] for names in events["suspects"]],
            "then": [", ".join(names[1:3]) or MISSING for names in events["suspects"]],
        }
    )


def _dynamics_table(dynamics: pd.DataFrame) -> pd.DataFrame:
    spans = {"time constant": dynamics["time_constant_seconds"], "delay": dynamics["delay_seconds"]}
    spelled = {name: seconds.map(duration) for name, seconds in spans.items()}
    return dynamics[["source", "target", "gain"]].assign(**spelled, fit=dynamics["fit"])


@styled()
def timeline(result: MonitoringResult) -> Figure:
    figure, (scores, replaced) = panels(2, height=2.1)
    replaced.sharex(scores)
    limit = result.monitor.limit
    scores.plot(*_decimated(result, result.alarms["score"].to_numpy().clip(min=limit / 10)), color=INK, lw=0.9)
    scores.axhline(limit, color=RED, linewidth=1, linestyle="--", label="limit")
    _shade_alarms(scores, result)
    scores.set(title="Score", yscale="log")
    scores.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter())
    scores.yaxis.set_minor_formatter(NullFormatter())
    blocks = [result.status[rows] for rows in row_blocks(result.recording.values)]
    for status, colour in ((Status.MISSING, BLUE), (Status.CORRECTED, ORANGE)):
        count = np.concatenate([(block == status.value).sum(axis=1) for block in blocks]).astype(float)
        replaced.plot(*_decimated(result, count), color=colour, lw=0.8, label=status.name.lower())
    replaced.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    replaced.set(title="Readings replaced in each row", ylim=(0, max(1, replaced.get_ylim()[1])))
    figure.legend(loc="outside upper right", ncols=4)
    return figure


@styled()
def readings(result: MonitoringResult, sensors: list[str]) -> Figure:
    """Each sensor's values, with the raw readings that were corrected and the estimates that filled gaps."""
    plant, clock = result.recording.plant, _clock(result)
    figure, plots = panels(len(sensors), height=1.7)
    for axes, sensor in zip(plots, sensors, strict=True):
        column = slice(plant.position[sensor], plant.position[sensor] + 1)
        raw, value, status = (table[:, 0] for table in (*result.tables(columns=column), result.status[:, column]))
        axes.plot(*_decimated(result, value), color=INK, lw=0.8, label="value")
        for code, points, colour, label in (
            (Status.CORRECTED, raw, ORANGE, "raw reading, corrected"),
            (Status.MISSING, value, BLUE, "estimate for a missing reading"),
        ):
            rows = np.flatnonzero(status == code)
            raster = len(rows) > RASTER_FROM
            axes.plot(clock[rows], points[rows], ".", ms=4, color=colour, label=label, rasterized=raster)
        _shade_alarms(axes, result)
        axes.set(title=shorten(sensor, 60), ylabel=plant.details[sensor].unit)
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside upper right", ncols=4)
    return figure


def _clock(result: MonitoringResult) -> np.ndarray:
    return result.times.tz_localize(None).to_numpy()


def _decimated(result: MonitoringResult, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times and values to draw, blank across gaps. Min-max decimation keeps them few, and loses no peak."""
    plant, rows = result.recording.plant, np.arange(len(values))
    if len(values) > MOST_POINTS:
        starts = np.linspace(0, len(values), MOST_POINTS // 2, endpoint=False).astype(int)
        values = np.column_stack([each.reduceat(values, starts) for each in (np.fmin, np.fmax)]).ravel()
        rows = starts.repeat(2)
    gaps = result.times.to_series().diff().gt((plant.max_gap + 1) * plant.step).to_numpy()
    after, clock = np.flatnonzero(np.diff(gaps.cumsum()[rows])) + 1, _clock(result)[rows]
    return np.insert(clock, after, clock[after - 1]), np.insert(values, after, np.nan)


def _shade_alarms(axes: Axes, result: MonitoringResult) -> None:
    across = axes.get_xaxis_transform()
    for rows, colour, label in (
        (result.alarms["alarm"].to_numpy(float), RED, "alarm"),
        (result.alarms["score"].isna().to_numpy(float), FAINT, "stopped"),
    ):
        if rows.any():
            clock, marked = _decimated(result, rows)
            marked = np.fmax(marked, np.roll(marked, -1)) if len(rows) > MOST_POINTS else marked
            axes.fill_between(
                clock, 0, marked, step="mid", transform=across, color=colour, alpha=0.14, lw=0, label=label
            )
    axes.margins(x=0)
