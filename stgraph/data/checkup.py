"""What was read, masked and dropped for each sensor and period, and what is left to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.data import cleaning
from stgraph.data.aligned import Aligned
from stgraph.data.recording import Recording
from stgraph.data.relations import Relation, find_relations
from stgraph.data.traits import Traits
from stgraph.data.views import record

PERIODS = {"h": pd.Timedelta(days=1), "D": pd.Timedelta(days=45), "M": pd.Timedelta(days=3 * 366)}
WILD = 1000  # in widths of the central 98% of the readings


@dataclass(frozen=True, eq=False)
class Checkup:
    aligned: Aligned

    @cached_property
    def recording(self) -> Recording:
        return record(self.aligned)

    @cached_property
    def table(self) -> pd.DataFrame:
        """`time`, then each sensor's measurements; NaN where there is none."""
        return self.recording.to_frame()

    @cached_property
    def parts(self) -> dict[str, slice]:
        """The rows of a benchmark's default split."""
        test = len(self.recording) * 8 // 10
        return {
            "training": slice(0, test * 7 // 8),
            "validation": slice(test * 7 // 8, test),
            "test": slice(test, None),
        }

    @cached_property
    def windows(self) -> dict[str, int]:
        """How many origins of each part have something to score."""
        return {name: len(self.recording.scored_origins(rows.start, rows.stop)) for name, rows in self.parts.items()}

    @cached_property
    def rejected(self) -> list[tuple[str, str, NDArray[np.int64]]]:
        """Each sensor and input rule with the rows that it masks, once fitted on the training rows."""
        return list(cleaning.rejections(self.recording, cleaning.fit_limits(self.recording[self.parts["training"]])))

    @cached_property
    def periods(self) -> pd.DataFrame:
        """`period, sensor, rows, measured`, then a column for each reason for which readings were masked."""
        recording, sensors = self.recording, self.recording.plant.sensors
        period = self._period(recording.times)
        by_period = pd.DataFrame(np.isfinite(recording.measured), columns=sensors).groupby(period)
        table = by_period.sum().stack().rename_axis(["period", "sensor"]).to_frame("measured")
        table.insert(0, "rows", by_period.size().to_numpy().repeat(len(sensors)))
        if masked := list(self._masked()):
            counts = pd.concat(masked).pivot_table("count", ["period", "sensor"], "reason", "sum", sort=False)
            table = table.join(counts, how="outer").fillna(0).astype(int)
        table = table.reset_index().sort_values(["period", "sensor"], key=self._order, ignore_index=True)
        return table.astype({"period": str})

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """By sensor: role, samples read, rows measured, their range, and the masked readings by reason."""
        plant, measured = self.recording.plant, self.table.iloc[:, 1:]
        roles = dict.fromkeys(plant.targets, "target") | dict.fromkeys(plant.controls, "control")
        table = pd.DataFrame(
            {
                "role": [roles.get(sensor, "input") for sensor in plant.sensors],
                "read": [self.aligned.ledger.read.get(sensor, 0) for sensor in plant.sensors],
                "measured": measured.count(),
                "low": measured.min(),
                "mean": measured.mean(),
                "high": measured.max(),
            },
            index=pd.Index(plant.sensors, name="sensor"),
        )
        return table.join(self.periods.drop(columns=["period", "rows", "measured"]).groupby("sensor").sum())

    @cached_property
    def computed(self) -> list[Relation]:
        """The columns that seem to be computed from others."""
        plant = self.recording.plant
        return find_relations(self.recording.readings[:, plant.indices(plant.tags)], plant.tags)

    @cached_property
    def warnings(self) -> list[str]:
        """What is likely to spoil a model, each with its remedy."""
        plant, stopped = self.recording.plant, self.recording.stopped
        found = []
        if stopped.mean() > 0.5:
            found.append(
                f"{stopped.mean():.0%} of the rows count as stopped; if the tag in `stopped` is logged less often "
                "than the step, give it a `fill`"
            )
        if empty := [name for name, count in self.windows.items() if not count]:
            found.append(f"no window for {' or '.join(empty)}; add data, shorten the horizon or give targets a `fill`")
        for sensor in plant.sensors:
            found += [f"{sensor} {doubt}" for doubt in self._doubts(sensor)]
        for relation in self.computed:
            members = {relation.column, *relation.weights}
            if members & set(plant.targets) and members & set(plant.controls):
                found.append(f"{relation.column} is {relation}, so a control's future gives a target away")
        return found

    def _doubts(self, sensor: str) -> Iterator[str]:
        plant = self.recording.plant
        traits, detail = Traits(self.recording.measured[:, plant.position[sensor]]), plant.details[sensor]
        if traits.sentinels:
            yield f"reads {traits.sentinels[0]:g}, which looks like a code for no reading; list it under `missing`"
        if traits.dead:
            yield f"{traits.dead}, so nothing is learned from it"
            return
        if traits.rows[0] >= self.parts["training"].stop:
            yield "has no reading in the training rows, so nothing is learned from it"
        if traits.rows[-1] < self.parts["test"].start:
            yield f"has no reading after {self.recording.times[traits.rows[-1]]}"
        low, high = np.quantile(traits.values, [0.01, 0.99])
        furthest = traits.values[abs(traits.values - (low + high) / 2).argmax()]
        if high > low and abs(furthest - (low + high) / 2) > WILD * (high - low):
            yield f"reaches {furthest:g}, though it mostly lies from {low:g} to {high:g}; give it a `valid` range"
        if sensor in plant.targets and traits.held and not detail.held:
            yield "repeats between regular changes, like an assay; with `held: true` only new values are scored"

    def _masked(self) -> Iterator[pd.DataFrame]:
        recording = self.recording
        entries = [(each.sensor, each.reason, each.times, each.counts) for each in self.aligned.ledger.masked]
        entries += [(sensor, rule, recording.times[rows], [1] * len(rows)) for sensor, rule, rows in self.rejected]
        lost = np.isfinite(recording.readings) & np.isnan(recording.measured)
        for column in np.flatnonzero(lost.any(axis=0)):
            for reason, chosen in (("stopped", recording.stopped), ("held repeat", ~recording.stopped)):
                times = recording.times[lost[:, column] & chosen]
                entries.append((recording.plant.sensors[column], reason, times, [1] * len(times)))
        for sensor, reason, times, counts in entries:
            if len(times):
                totals = pd.Series(counts, name="count").groupby(self._period(times)).sum()
                yield totals.rename_axis("period").reset_index().assign(sensor=sensor, reason=reason)

    def _period(self, times: pd.DatetimeIndex) -> pd.PeriodIndex:
        span = self.recording.clock[-1]
        return times.tz_localize(None).to_period(next((name for name, most in PERIODS.items() if span <= most), "Y"))

    def _order(self, column: pd.Series) -> pd.Series:
        return column.map(self.recording.plant.position) if column.name == "sensor" else column
