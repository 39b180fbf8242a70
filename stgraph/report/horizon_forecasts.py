"""One model's forecasts of all the test rows, each made a whole horizon earlier, and its worst misses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from stgraph.arrays import Rows, Table
from stgraph.data.recording import Recording
from stgraph.data.windows import steps_ahead
from stgraph.evaluation.results import Results
from stgraph.forecasting.forecasts import LEVEL, backtest_pieces
from stgraph.formatting import duration
from stgraph.plant.plant import Plant
from stgraph.report.explorer import Explorer, Line, Trend, parts_of, states_of, view

MISSES = 5  # of each target
WORST_SHARE = 0.05
MEASURED, FORECAST, LOWER, UPPER, LAST = range(5)


def lead(plant: Plant, target: str) -> str:
    steps = plant.horizons[target]
    return f"{duration(steps * plant.step.total_seconds())} ahead" if steps else "before it is reported"


@dataclass(frozen=True, eq=False)
class HorizonForecasts:
    recording: Recording
    rows: Rows  # the test rows, which the tables below follow
    tables: Table  # (MEASURED to LAST, target, row)

    @classmethod
    def of(cls, results: Results, model: str) -> Self:
        """The backtest is run again, since a benchmark keeps only sums of its errors."""
        recording, plant = results.recording, results.recording.plant
        rows, steps = np.flatnonzero(recording.rank >= results.folds[0].start), steps_ahead(plant)
        tables, targets = np.full((5, len(plant.targets), len(rows)), np.nan), np.arange(len(plant.targets))
        for target, column in enumerate(plant.indices(plant.targets)):
            tables[MEASURED, target] = recording.measured[rows, column]
        for forecaster, fold in zip(results.cards[model][0].forecasters, results.folds, strict=True):
            tested = recording if recording.machines else fold.tested_rows(recording)
            for piece in backtest_pieces(forecaster, tested, fold.start, stop=fold.stop):
                places = rows.searchsorted(piece.origins[:, None] + steps.max(axis=0))
                for kind, values in zip((FORECAST, LOWER, UPPER), (piece.forecast, *piece.bounds()), strict=True):
                    tables[kind, targets, places] = values[:, steps.argmax(axis=0), targets]
                tables[LAST, targets, places] = piece.last[:, 0]
        return cls(recording, rows, tables)

    @property
    def sensors(self) -> list[str]:
        """The targets, then the others, which may show why a forecast missed."""
        return list(dict.fromkeys([*self.recording.plant.targets, *self.recording.plant.sensors]))

    def errors(self, target: int) -> Table:
        return self.tables[FORECAST, target] - self.tables[MEASURED, target]

    @cached_property
    def sizes(self) -> pd.DataFrame:
        """By target: the `mae`, the size that 9 in 10 errors are `within`, and the `worst_share` of all the error."""
        rows = {}
        for place, target in enumerate(self.recording.plant.targets):
            sizes = pd.Series(abs(self.errors(place))).dropna()
            worst = sizes.nlargest(round(WORST_SHARE * len(sizes))).sum() / sizes.sum() if sizes.any() else np.nan
            rows[target] = sizes.mean(), sizes.quantile(LEVEL), worst
        return pd.DataFrame.from_dict(rows, "index", columns=["mae", "within", "worst_share"])

    @cached_property
    def misses(self) -> pd.DataFrame:
        """Each target's largest errors, from separate episodes. The largest beside its target's usual comes first."""
        plant, found = self.recording.plant, []
        for place, target in enumerate(plant.targets):
            sizes, apart = np.nan_to_num(abs(self.errors(place))), plant.window + plant.horizon
            for _ in range(MISSES if plant.is_amount(target) else 0):
                if sizes[row := int(sizes.argmax())]:
                    values = self.tables[[MEASURED, FORECAST], place, row]
                    link = view("forecasts", [place], (row, row))
                    found.append((target, row, *values, sizes[row] / self.sizes["mae"][target], link))
                    sizes[max(0, row - apart) : row + apart + 1] = 0
        kinds = {"target": str, "row": int, "measured": float, "forecast": float, "times_usual": float, "link": str}
        table = pd.DataFrame(found, columns=list(kinds)).astype(kinds)
        table = table.sort_values("times_usual", ascending=False, kind="stable", ignore_index=True)
        rows = self.rows[table["row"]]
        table = table.assign(time=self.recording.times[rows], error=table["forecast"] - table["measured"])
        return self.recording.named(table, rows)

    def explorer(self) -> Explorer:
        """It opens at the worst miss."""
        plant, machine, times = self.recording.plant, self.recording.machine, self.recording.times[self.rows]
        parts, start = {} if machine is None else parts_of(machine[self.rows]), next(iter(self.misses["link"]), "")
        columns = 1 + LAST * len(plant.targets) / len(plant.sensors)
        return Explorer("forecasts", plant, times, self.sensors, self._series(), columns, parts=parts, start=start)

    def _series(self) -> Iterator[Trend]:
        plant = self.recording.plant
        for place, target in enumerate(plant.targets):
            own, unit = self.tables[:, place], plant.details[target].unit
            lines = [
                Line("measured", "measured", own[MEASURED]),
                Line("forecast", "forecast", own[FORECAST]),
                Line("last value", "reference", own[LAST]),
            ]
            errors = Trend(f"Error of {target}", unit, [Line("forecast less measured", "forecast", self.errors(place))])
            misses = [(row, row) for row in self.misses["row"][self.misses["target"] == target]]
            band = f"{LEVEL:.0%} interval", own[LOWER], own[UPPER]
            if plant.is_amount(target):
                yield Trend(f"{target}, {lead(plant, target)}", unit, lines, band, misses, errors)
            else:
                yield Trend(target, unit, lines[:1], options=states_of(plant, target))
        worst = [(row, row) for row in self.misses["row"][: 4 * MISSES]]
        for sensor in self.sensors[len(plant.targets) :]:
            reading = Line("measured", "measured", self.recording.measured[self.rows, plant.position[sensor]])
            yield Trend(
                sensor, plant.details[sensor].unit, [reading], close_ups=worst, options=states_of(plant, sensor)
            )
