"""A model's soft sensors in a few lines, for the terminal."""

from functools import partial

import pandas as pd

from stgraph.formatting import count, duration, number, quantity
from stgraph.plant.names import printable
from stgraph.plant.plant import MACHINE, Plant
from stgraph.report.text_tables import table_lines

MOST_INPUTS, MOST_ASSAYS, MOST_SENSORS = 12, 8, 10
CAUTION = (
    "A coefficient says how the estimate follows an input while the others stand. It is no gain to move a valve on: "
    "`stgraph graph` gives those."
)


def soft_sensor_summary(plant: Plant, coefficients: pd.DataFrame, assays: pd.DataFrame) -> str:
    keys, parts = [key for key in (MACHINE, "sensor") if key in assays], []
    groups = list(assays.groupby(keys, sort=False))
    for names, own in groups[:MOST_SENSORS]:
        unit, newest = plant.details[str(names[-1])].unit or "", own.loc[own.known.idxmax()]
        verdicts = ", ".join(f"{many:,} {verdict}" for verdict, many in own.verdict.value_counts().items())
        lines = [f"{' of machine '.join(map(str, names[::-1]))}: {count(len(own), 'assay')}, {verdicts}."]
        lines.append(
            f"The bias is {quantity(float(newest.bias), unit, 3, signed=True)}, after that of {newest.sampled}."
        )
        lines += _inputs(coefficients[(coefficients[keys] == list(names)).all(axis=1)])
        if len(odd := own[own.verdict != "accepted"]):
            lines += ["", "The latest that were far from their estimates:"]
            lines += table_lines(odd[-MOST_ASSAYS:][["sampled", "value", "estimate", "verdict"]])
        parts.append("\n".join(map(printable, lines)))
    more = len(groups) - MOST_SENSORS
    return "\n\n".join([*parts, *[f"and {more:,} more"] * (more > 0), CAUTION])


def _inputs(coefficients: pd.DataFrame) -> list[str]:
    if coefficients.empty:
        return ["No other sensor moves, so the estimate rests on the assays alone."]
    shown, short = coefficients[:MOST_INPUTS], partial(number, digits=3)
    columns = {
        "90% interval": shown.low.map(short) + " to " + shown.high.map(short),
        "unit": shown.unit,
        "dead time": shown.dead_time_seconds.map(duration),
        "lag": shown.lag_seconds.map(duration),
    }
    table = shown[["input"]].assign(coefficient=shown.coefficient.map(short), **columns)
    more = len(coefficients) - MOST_INPUTS
    return ["", *table_lines(table), *[f"and {count(more, 'input')} with less effect"] * (more > 0)]
