"""The benchmark's plots."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from stgraph.data.windows import steps_ahead
from stgraph.forecasting.forecasts import LEVEL, Forecasts
from stgraph.formatting import duration
from stgraph.identification.regimes import NAMES
from stgraph.plant.plant import Plant
from stgraph.report import colours
from stgraph.report.colours import BLUE, FAINT, INK, MUTED, SERIES
from stgraph.report.figures import PAGE_WIDTH, panels, styled
from stgraph.report.heatmap import heatmap
from stgraph.report.labels import shorten

RELATIVE = "error relative to the last value"
CEILING = 1.5  # of relative errors; what is far worse than the last value would squash the rest
MOST_SENSORS, REGIME_POINTS = 40, 400
FAULT_AXES = {
    "dropout": "share of the time that each sensor is silent",
    "noise": "noise, as a share of each sensor's deviation",
    "spikes": "share of readings with a spike",
}


@styled()
def errors_by_step(by_step: pd.DataFrame, plant: Plant) -> Figure:
    figure, (axes,) = panels(height=3.4)
    _draw_models(axes, by_step)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    step = "event" if plant.file.step == "event" else duration(plant.step.total_seconds())
    axes.set(xlabel=f"steps ahead (a step is {'one ' * (step == 'event')}{step})", ylabel=RELATIVE)
    figure.legend(loc="outside right upper")
    return figure


@styled()
def stress_curves(stress: pd.DataFrame) -> Figure:
    figure, plots = panels(len(FAULT_AXES), len(FAULT_AXES), height=3.4)
    for axes, (fault, label) in zip(plots, FAULT_AXES.items(), strict=True):
        curves = stress[stress["fault"] == fault].pivot(index="level", columns="model", values="relative_mae")
        _draw_models(axes, curves[stress["model"].unique()], ceiling=2 * CEILING)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axes.set(title=fault.capitalize(), xlabel=label)
    plots[0].set_ylabel(RELATIVE)
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def _draw_models(axes: Axes, curves: pd.DataFrame, ceiling: float = CEILING) -> None:
    """A line per column, the winner first."""
    axes.axhline(1, color=MUTED, linewidth=0.8, linestyle="--")
    for place, (model, curve) in enumerate(curves.items()):
        curve, colour = curve.dropna(), SERIES[place % len(SERIES)]
        label = shorten(model, 18) + " (off scale)" * bool(place and curve.min() > ceiling)
        marker, width = "o" * (len(curve) <= 24), 1.1 if place else 2.4
        axes.plot(curve, marker=marker, ms=3, lw=width, color=colour, label=label, zorder=2 if place else 3)
    values = np.append(curves.to_numpy(), 1)
    low, high = np.nanmin(values), max(values[values <= ceiling].max(), curves.iloc[:, 0].max())
    axes.set_ylim(max(0, low - 0.05), high + 0.05)


def errors_by_sensor(by_sensor: pd.DataFrame) -> Figure:
    """Models down and sensors across where there are many sensors, and the other way round where names fit."""
    table = by_sensor.pivot(index="sensor", columns="model", values="relative_mae")
    table = table.loc[by_sensor["sensor"].unique(), by_sensor["model"].unique()].rename_axis(index=None, columns=None)
    table = table if len(table) <= MOST_SENSORS else table.T
    width = min(PAGE_WIDTH, 3.4 + 0.8 * table.shape[1])
    height = max(2.6, (1.2 if len(table.T) <= MOST_SENSORS else 2) + 0.24 * len(table))
    return heatmap(table, RELATIVE, centre=1, reach=1, size=(width, height))


@styled()
def forecast_plots(forecasts: Forecasts, targets: list[str]) -> Figure:
    """Each target as measured, under what was forecast for that moment from its whole horizon before."""
    recording, plant = forecasts.recording, forecasts.recording.plant
    figure, plots = panels(len(targets), 1 if len(targets) <= 3 else 2, height=2.3)
    # A break between runs would otherwise be bridged by a line, or fill the plot.
    ahead, breaks = steps_ahead(plant), np.flatnonzero(np.diff(recording.run[forecasts.origins])) + 1
    chosen = max(np.split(np.arange(len(forecasts.origins)), breaks), key=len)
    for axes, target in zip(plots, targets, strict=True):
        column = plant.targets.index(target)
        output, steps = ahead[:, column].argmax(), ahead[:, column].max()
        times = recording.times[forecasts.origins[chosen] + steps].tz_localize(None).to_numpy()
        forecast, actual, lower, upper = (
            values[chosen, output, column] for values in (forecasts.forecast, forecasts.actual, *forecasts.bounds())
        )
        band = f"{LEVEL:.0%} interval"
        axes.fill_between(times, lower, upper, color=BLUE, alpha=0.16, lw=0, label=band)
        axes.plot(times, forecasts.last[chosen, 0, column], color=FAINT, lw=0.8, label="last value")
        axes.plot(times, forecast, color=BLUE, lw=1.3, label="forecast")
        sparse = np.isnan(actual).mean() > 0.3 or len(actual) < 10
        axes.plot(times, actual, "o" if sparse else "-", color=INK, lw=1, ms=3, label="measured")
        lead = f"{duration(steps * plant.step.total_seconds())} ahead" if steps else "before it is reported"
        axes.set(title=f"{shorten(target, 44)}, {lead}", ylabel=shorten(plant.details[target].unit), xmargin=0)
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside upper right", ncols=4, reverse=True)
    return figure


@styled()
def regime_plot(regimes: pd.DataFrame) -> Figure:
    """The three memberships, stacked. A long record is averaged over equal stretches, and a gap stays empty."""
    times = regimes["time"].dt.tz_localize(None)
    stretch = max((times.max() - times.min()) / REGIME_POINTS, times.diff().median())
    shares = regimes[list(NAMES)].set_index(times).resample(stretch).mean()
    figure, (axes,) = panels(height=2.4)
    labels = [f"{name}, {(regimes['regime'].dropna() == name).mean():.0%} of rows" for name in NAMES]
    tones = [colours.GREEN, colours.ORANGE, colours.RED]
    layers = np.nan_to_num(shares.to_numpy().T)
    axes.stackplot(shares.index.to_numpy(), layers, labels=labels, colors=tones, alpha=0.75, step="post")
    axes.set(ylabel="membership", ylim=(0, 1), xmargin=0)
    figure.legend(loc="outside upper right", ncols=len(NAMES))
    return figure
