"""Plans side by side: the targets with their intervals, above the controls that move."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stgraph.arrays import Table
from stgraph.control.goals import Goal
from stgraph.forecasting.forecasts import Forecasts
from stgraph.report.colours import GREEN, INK, MUTED, SERIES
from stgraph.report.figures import panels, styled
from stgraph.report.labels import shorten

MOST_TARGETS, MOST_CONTROLS = 6, 6


@styled()
def what_if_plot(
    plans: Mapping[str, Table], forecasts: Sequence[Forecasts], level: float, goals: Sequence[Goal] = ()
) -> Figure:
    """The first plan is the one to compare with. Shows the goals' sensors, or the targets that differ most by plan."""
    history = forecasts[0].recording
    plant, bands = history.plant, {goal.sensor: goal for goal in goals}
    targets = list(bands) or _most_changed(forecasts)
    moved = np.flatnonzero(np.isfinite(list(plans.values())).any(axis=(0, 1)))
    controls = [plant.controls[place] for place in moved[:MOST_CONTROLS]]
    shown = targets + controls
    figure, plots = panels(len(shown), 1 if len(shown) <= 3 else 2, height=2.4)
    past = history[max(history.run_start[-1], len(history) - max(plant.window, 2 * plant.horizon)) :]
    times = past.times.tz_localize(None)
    ahead = history.after(-1, np.arange(plant.horizon + 1)).tz_localize(None)
    colours = [MUTED, *(SERIES[place % len(SERIES)] for place in range(len(plans) - 1))]
    colours = colours if len(plans) > 1 else SERIES[:1]

    for axes, sensor in zip(plots, shown, strict=True):
        axes.axvline(times[-1], color=MUTED, lw=0.8, ls=":")
        axes.set(title=shorten(sensor, 44), ylabel=shorten(plant.details[sensor].unit), xlim=(times[0], ahead[-1]))
    for axes, target in zip(plots, targets, strict=False):
        axes.plot(times, past.measured[:, plant.position[target]], "o-", color=INK, lw=1, ms=2.5)
        for each, colour in zip(forecasts, colours, strict=True):
            rows = each.to_frame().loc[lambda frame, target=target: frame["sensor"] == target]
            axes.fill_between(ahead[rows["step"]], rows["lower"], rows["upper"], color=colour, alpha=0.14, lw=0)
            axes.plot(ahead[rows["step"]], rows["forecast"], ".-", ms=3, color=colour)
        for end in filter(np.isfinite, (bands[target].low, bands[target].high) if bands else ()):
            axes.axhline(end, color=GREEN, lw=1, ls="--")
    for axes, control in zip(plots[len(targets) :], controls, strict=True):
        recorded = pd.Series(past.values[:, plant.position[control]]).ffill().to_numpy()
        axes.step(times, recorded, color=INK, lw=1)
        for plan, colour in zip(plans.values(), colours, strict=True):
            settings = np.append(np.nan, plan[:, plant.controls.index(control)])
            axes.step(ahead, np.where(np.isnan(settings), recorded[-1], settings), color=colour)

    lines = plots[0].lines[1 : len(plans) + 2 + bool(bands)]
    names = ["recorded", *(shorten(name, 36) for name in plans), "goal"][: len(lines)]
    title = f"shaded: {level:.0%} intervals"
    figure.legend(lines, names, loc="outside upper right", ncols=min(len(names), 5), title=title, alignment="right")
    return figure


def _most_changed(forecasts: Sequence[Forecasts]) -> list[str]:
    """In the plant file's order."""
    change = np.ptp([each.forecast[0] for each in forecasts], axis=0) / forecasts[0].radius[0].clip(1e-12)
    chosen = np.argsort(-change.max(axis=0), kind="stable")[:MOST_TARGETS]
    return [forecasts[0].recording.plant.targets[place] for place in sorted(chosen)]
