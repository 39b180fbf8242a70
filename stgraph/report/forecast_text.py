"""A forecast or a backtest's score in a few lines, for the terminal."""

import pandas as pd

from stgraph.plant.names import printable
from stgraph.plant.plant import MACHINE, Plant
from stgraph.report.text_tables import table_lines, with_units

MOST_TARGETS, MOST_MACHINES = 20, 10
NOTABLE = 0.05  # chance of being off spec


def summary(plant: Plant, forecast: pd.DataFrame, level: float) -> str:
    """Each target's first and last step, machine by machine in a fleet."""
    if MACHINE not in forecast:
        return _summary(plant, forecast, level, "From")
    machines = list(forecast.groupby(MACHINE, observed=True))
    parts = [
        _summary(plant, rows, level, printable(f"Machine {name}, from")) for name, rows in machines[:MOST_MACHINES]
    ]
    more = len(machines) - MOST_MACHINES
    return "\n\n".join(parts + [f"and {more:,} more machines"] * (more > 0))


def _summary(plant: Plant, forecast: pd.DataFrame, level: float, lead: str) -> str:
    lines = [f"{lead} {forecast.origin.iloc[0]}, with {level:.0%} intervals:"]
    amounts = forecast.sensor.map(plant.is_amount).astype(bool)
    if amounts.any():
        lines += _ends(plant, forecast[amounts])
    for state in forecast[~amounts].drop_duplicates("sensor").to_dict("records"):
        word = plant.word(state["sensor"], state["forecast"])
        lines.append(printable(f"{state['sensor']} has more than two states, so its last is repeated: {word}."))
    return "\n".join(lines + _likeliest_off_spec(forecast))


def _ends(plant: Plant, forecast: pd.DataFrame) -> list[str]:
    targets, steps = forecast.sensor.unique(), forecast.groupby("sensor").step
    at_ends = (forecast.step == steps.transform("min")) | (forecast.step == steps.transform("max"))
    shown = forecast[at_ends & forecast.sensor.isin(targets[:MOST_TARGETS])].sort_values("sensor", kind="stable")
    table = shown.filter(["sensor", "plan", "time", "forecast", "lower", "upper", *forecast.filter(regex=r"^q\d")])
    if "p_off_spec" in forecast:
        table = table.assign(**{"off spec": shown["p_off_spec"].map(_chance)})
    more = len(targets) - MOST_TARGETS
    return table_lines(with_units(table, plant)) + [f"and {more} more targets"] * (more > 0)


def _likeliest_off_spec(forecast: pd.DataFrame) -> list[str]:
    """Each target's worst step, which may lie between those shown; the worst targets first."""
    if "p_off_spec" not in forecast:
        return []
    ranked = forecast[forecast["p_off_spec"] >= NOTABLE].sort_values("p_off_spec", ascending=False, kind="stable")
    lines = []
    for row in ranked.drop_duplicates(list(ranked.filter(["sensor", "plan"])))[:MOST_TARGETS].to_dict("records"):
        name = row["sensor"] + (f" under {row['plan']}" if "plan" in row else "")
        lines.append(f"The chance that {name} is off spec peaks at {row['time']}: {_chance(row['p_off_spec'])}.")
    return list(map(printable, lines)) or [f"No step has a chance of {NOTABLE:.0%} or more of being off spec."]


def _chance(share: float) -> str:
    """Never rounded to a certainty."""
    return "-" if pd.isna(share) else "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def score_summary(plant: Plant, score: pd.DataFrame, level: float) -> str:
    """`BacktestScore`'s table. Where there are many targets, the worst are listed."""
    titles = {False: "Unseen rows", True: "Rows that the model learned from, so too good"}
    names = {"mae": "MAE", "relative_mae": "MAE / last value's", "coverage": f"in {level:.0%} interval"}
    names |= {"p_off_spec": "off spec: forecast", "off_spec": "found"}
    lines = []
    for learned, rows in score.groupby("learned"):
        relative = rows["relative_mae"].mean()
        ratio = f"{relative:.3f} times the MAE of repeating the last value"
        lines.append(f"{titles[bool(learned)]}: {'no target moved' if pd.isna(relative) else ratio}")
        shown = rows.sort_values("relative_mae", ascending=False)[:MOST_TARGETS].sort_index().drop(columns="learned")
        shares = shown.filter(["coverage", "p_off_spec", "off_spec"]).map("{:.1%}".format, na_action="ignore")
        table = shown.assign(**shares).rename(columns=names)
        lines += table_lines(with_units(table, plant), digits=4)
        if len(rows) > MOST_TARGETS:
            lines.append(f"and {len(rows) - MOST_TARGETS} more {'' if MACHINE in rows else 'targets, '}which do better")
    if score["learned"].all():
        lines.append("No unseen row has a measurement to score; backtest on data from after the training rows.")
    return "\n".join(lines)
