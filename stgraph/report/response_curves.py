"""Step responses, as the page and the saved picture both show them. Time starts at the move."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.formatting import UNITS, quantity
from stgraph.identification.response import IDENTIFIED
from stgraph.interpret.step_response import relative_size
from stgraph.report.charts import Chart, curve, curves
from stgraph.report.figures import evenly_spaced
from stgraph.report.graph_text import Findings

MOST_LARGEST, MOST_POINTS = 12, 120


@dataclass(frozen=True, eq=False)
class ResponseCurve:
    control: str
    target: str
    largest: bool  # among those that are shown first
    move: str
    unit: str
    time_unit: str
    time: Table
    values: Table  # the response, and the two ends of its interval

    def chart(self) -> Chart:
        line = curve("change", self.time, self.values[0], list(self.values[1:]))
        chart = curves([line], f"{self.time_unit} after the step", self.unit, rule=["y", 0], height=210, unnamed=True)
        caption = f"after {self.control} {self.move}"
        return {"target": self.target, "largest": self.largest, "caption": caption, "chart": chart}


def response_curves(findings: Findings, responses: pd.DataFrame) -> list[ResponseCurve]:
    """By target, the larger first. Among the `largest`, each target's first comes before any target's second."""
    process, plant = findings.process, findings.process.plant
    identified = [each for each in process.responses if each.status == IDENTIFIED and not each.untimed]
    identified.sort(key=lambda each: -relative_size(each, process, findings.scaler))
    targets = pd.Series([each.target for each in identified], dtype=str)
    largest = set(targets.groupby(targets).cumcount().sort_values(kind="stable").index[:MOST_LARGEST])
    tables, found = responses.groupby(["control", "target"]), []
    for place, each in enumerate(identified):
        rows = tables.get_group((each.source, each.target))
        rows = rows.iloc[evenly_spaced(len(rows), MOST_POINTS)]
        elapsed = np.r_[0, rows.seconds - plant.step.total_seconds()]
        seconds, time_unit = next((unit for unit in UNITS if elapsed.max() >= 3 * unit[0]), UNITS[-1])
        values = np.pad(rows[["response", "low", "high"]].to_numpy().T, [(0, 0), (1, 0)])
        move, unit = (
            quantity(rows["size"].iloc[0], plant.details[each.source].unit, 3, True),
            plant.details[each.target].unit,
        )
        found.append(
            ResponseCurve(each.source, each.target, place in largest, move, unit, time_unit, elapsed / seconds, values)
        )
    return sorted(found, key=lambda each: plant.targets.index(each.target))
