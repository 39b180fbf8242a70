"""A fleet's forecasts: a row of plots for each machine."""

import pandas as pd
from matplotlib.figure import Figure

from stgraph.data.recording import Recording
from stgraph.plant.plant import MACHINE
from stgraph.report.colours import INK, SERIES
from stgraph.report.figures import panels, styled
from stgraph.report.labels import shorten

MOST_MACHINES, MOST_TARGETS = 12, 3


@styled()
def fleet_plot(history: Recording, forecasts: pd.DataFrame, level: float) -> Figure:
    """`forecasts` is `TrainedModel.forecast`'s table for several plans. Shows the first machines and targets."""
    plant, machines = history.plant, forecasts[MACHINE].unique().tolist()
    targets, shown, plans = plant.targets[:MOST_TARGETS], machines[:MOST_MACHINES], forecasts["plan"].unique().tolist()
    figure, plots = panels(len(shown) * len(targets), len(targets), height=1.9)
    for place, axes in enumerate(plots):
        machine, target = shown[place // len(targets)], targets[place % len(targets)]
        own = history[history.machines[machine]]
        past = own[max(own.run_start[-1], len(own) - max(plant.window, 2 * plant.horizon)) :]
        axes.plot(past.times.tz_localize(None), past.measured[:, plant.position[target]], "o-", c=INK, lw=1, ms=2.5)
        ahead = forecasts[(forecasts[MACHINE] == machine) & (forecasts["sensor"] == target)]
        for number, (_, rows) in enumerate(ahead.groupby("plan", sort=False)):
            times, colour = rows["time"].dt.tz_localize(None), SERIES[number % len(SERIES)]
            axes.plot(times, rows["forecast"], ".-", ms=3, color=colour)
            axes.fill_between(times, rows["lower"], rows["upper"], color=colour, alpha=0.14, lw=0)
        axes.set(title=f"{shorten(machine, 20)}: {shorten(target)}", ylabel=shorten(plant.details[target].unit))
    title = f"shaded: {level:.0%} intervals"
    if len(shown) < len(machines) or len(targets) < len(plant.targets):
        title += f"; {len(shown)} of {len(machines):,} machines, {len(targets)} of {len(plant.targets):,} targets"
    names = ["recorded", *(shorten(name, 36) for name in plans)]
    figure.legend(plots[0].lines, names, loc="outside upper right", ncols=5, title=title, alignment="right")
    return figure
