"""What was read, masked and dropped for each sensor and period, and what is left to learn from."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import BLOCK_CELLS, Table, each_column, row_blocks
from stgraph.data import cleaning
from stgraph.data.aligned_table import AlignedTable
from stgraph.data.outages import without_outages
from stgraph.data.reading import record
from stgraph.data.stoppages import find_stops
from stgraph.formatting import number
from stgraph.io.aligned import Aligned
from stgraph.io.parts import default_parts
from stgraph.io.relations import Relation, find_relations
from stgraph.io.tag_profile import TagProfile
from stgraph.plant.plant import MACHINE
from stgraph.threads import map_ahead

PERIODS = {"h": pd.Timedelta(days=1), "D": pd.Timedelta(days=45), "M": pd.Timedelta(days=3 * 366)}
OUTLYING = 1000  # in widths of the central 98% of the readings
SAMPLE = 50_000  # readings, evenly spread, from which that width is judged
PIECE_CELLS = 10_000_000


class _SensorSummary(NamedTuple):
    figures: tuple[float, ...]  # the count, least, mean and greatest of a sensor's measurements
    doubts: list[str]


class DataQuality:
    def __init__(self, aligned: Aligned) -> None:
        """Uses up `aligned`."""
        self.read_log, self.recording = aligned.read_log, record(aligned, in_place=True)
        self.parts = default_parts(len(self.recording))
        self._table = AlignedTable(self.recording, aligned)

    @cached_property
    def table(self) -> pd.DataFrame:
        """`time`, then each sensor's measurements; NaN where there is none."""
        return self._table.frame(slice(None))

    def table_in_pieces(self) -> Iterator[pd.DataFrame]:
        return map(self._table.frame, row_blocks(self.recording.measured, PIECE_CELLS))

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Which cells hold a measurement."""
        measured = self.recording.measured
        present = np.empty(measured.shape, bool)
        for rows in row_blocks(measured):
            np.isfinite(measured[rows], out=present[rows])
        return present

    @cached_property
    def windows(self) -> dict[str, int]:
        """How many origins of each part have something to score."""
        return {name: len(self.recording.scored_origins(rows.start, rows.stop)) for name, rows in self.parts.items()}

    @cached_property
    def rejected(self) -> list[tuple[str, str, NDArray[np.int64]]]:
        """Each sensor and input rule with the rows that it masks, once fitted on the training rows."""
        training = self.recording.before(self.parts["training"].stop)
        return list(cleaning.rejections(self.recording, cleaning.fit_limits(training)))

    @cached_property
    def periods(self) -> pd.DataFrame:
        """`period, sensor, rows, measured`, then a column for each reason for which readings were masked."""
        table = self._count(self.present.__getitem__).to_frame("measured")
        rows = self._periods.value_counts().sort_index()
        table.insert(0, "rows", rows.to_numpy().repeat(self.present.shape[1]))
        if masked := list(self._masked()):
            counts = pd.concat(masked).pivot_table("count", ["period", "sensor"], "reason", "sum", sort=False)
            table = table.join(counts, how="outer").fillna(0).astype(int)
        table = table.reset_index().sort_values(["period", "sensor"], key=self._order, ignore_index=True)
        return table.astype({"period": str})

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """By sensor: role, samples read, rows measured, their range, and the masked readings by reason."""
        plant = self.recording.plant
        table = pd.DataFrame(
            [
                (plant.roles.get(sensor, "input"), self.read_log.read.get(sensor, 0), *summary.figures)
                for sensor, summary in self._summaries.items()
            ],
            pd.Index(plant.sensors, name="sensor"),
            ["role", "read", "measured", "low", "mean", "high"],
        )
        return table.join(self.periods.drop(columns=["period", "rows", "measured"]).groupby("sensor").sum())

    @cached_property
    def machines(self) -> pd.DataFrame:
        """Of a fleet: `machine, first, last, rows`, and each machine's usable windows in each part."""
        recording, names = self.recording, self.recording.machines
        ends = [
            (recording.times[rows.start], recording.times[rows.stop - 1], rows.stop - rows.start)
            for rows in names.values()
        ]
        table = pd.DataFrame(ends, pd.Index(list(names), name=MACHINE), ["first", "last", "rows"])
        for part, rows in self.parts.items():
            origins = np.sort(recording.scored_origins(rows.start, rows.stop))
            table[part] = np.diff(origins.searchsorted([*(own.start for own in names.values()), len(recording)]))
        return table.reset_index()

    @cached_property
    def computed(self) -> list[Relation]:
        """The columns that seem to be computed from others."""
        plant = self.recording.plant
        return find_relations(self.recording.readings, plant.tags, plant.indices(plant.tags))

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
        if stops := find_stops(self.recording):
            found.append(str(stops))
        found += without_outages(self.recording)[1]
        if empty := [name for name, count in self.windows.items() if not count]:
            found.append(f"no window for {' or '.join(empty)}; add data, shorten the horizon or give targets a `fill`")
        for each in self.read_log.masked:
            if each.reason == "code":
                found.append(f"{each.sensor} reads {each.example}, a code for no reading; it is masked")
        found += [f"{sensor} {doubt}" for sensor, summary in self._summaries.items() for doubt in summary.doubts]
        for relation in self.computed:
            members = {relation.column, *relation.weights}
            if members & set(plant.targets) and members & set(plant.controls):
                found.append(f"{relation.column} is {relation}, so a control's future gives a target away")
        return found

    @cached_property
    def _summaries(self) -> dict[str, _SensorSummary]:
        """One pass over the columns serves `sensors` and `warnings`."""
        sensors = self.recording.plant.sensors
        columns = zip(sensors, each_column(self.recording.measured), strict=True)
        return dict(zip(sensors, map_ahead(lambda each: self._summarise(*each), columns), strict=True))

    def _summarise(self, sensor: str, column: Table) -> _SensorSummary:
        values = column[np.isfinite(column)]
        figures = (values.min(), values.mean(), values.max()) if len(values) else (np.nan,) * 3
        return _SensorSummary((len(values), *figures), list(self._doubts(sensor, TagProfile(column))))

    def _doubts(self, sensor: str, profile: TagProfile) -> Iterator[str]:
        plant = self.recording.plant
        if profile.sentinels:
            code = number(profile.sentinels[0], 6)
            yield f"reads {code}, which looks like a code for no reading; list it under `missing`"
        if profile.dead:
            yield f"{profile.dead}, so nothing is learned from it"
            return
        ranks = self.recording.rank[profile.rows]
        if ranks.min() >= self.parts["training"].stop:
            yield "has no reading in the training rows, so nothing is learned from it"
        if ranks.max() < self.parts["test"].start:
            yield f"has no reading after {self.recording.sorted_times[ranks.max()]}"
        low, high = np.quantile(profile.values[:: len(profile.values) // SAMPLE + 1], [0.01, 0.99])
        furthest = max(profile.values.min(), profile.values.max(), key=lambda value: abs(value - (low + high) / 2))
        if high > low and abs(furthest - (low + high) / 2) > OUTLYING * (high - low):
            usual = f"{number(low, 6)} to {number(high, 6)}"
            yield f"reaches {number(furthest, 6)}, though it mostly lies from {usual}; give it a `valid` range"
        if sensor in plant.targets and profile.held and not plant.details[sensor].held:
            yield "repeats between regular changes, like an assay; with `held: true` only new values are scored"

    def _masked(self) -> Iterator[pd.DataFrame]:
        recording = self.recording
        entries = [(each.sensor, each.reason, each.times, each.counts) for each in self.read_log.masked]
        entries += [(sensor, rule, recording.times[rows], [1] * len(rows)) for sensor, rule, rows in self.rejected]
        for sensor, reason, times, counts in entries:
            if len(times):
                totals = pd.Series(counts, name="count").groupby(self._period(times)).sum()
                yield totals.rename_axis("period").reset_index().assign(sensor=sensor, reason=reason)
        for reason, chosen in (("stopped", recording.stopped), ("held repeat", ~recording.stopped)):
            if recording.readings is not recording.measured and (lost := self._lost(chosen)).any():
                yield lost[lost > 0].reset_index(name="count").assign(reason=reason)

    def _lost(self, chosen: NDArray[np.bool_]) -> pd.Series:
        """How many readings in the chosen rows are no measurements."""

        def lost(rows: slice) -> NDArray[np.bool_]:
            rows_chosen = rows.start + np.flatnonzero(chosen[rows])
            return np.isfinite(self.recording.readings[rows_chosen]) & ~self.present[rows_chosen]

        return self._count(lost)

    def _count(self, cells: Callable[[slice], NDArray[np.bool_]]) -> pd.Series:
        """By period and sensor, how many of `cells(rows)` are true."""
        changes = np.flatnonzero(np.diff(self._periods.asi8)) + 1
        starts = np.union1d(changes, [rows.start for rows in row_blocks(self.present, 10 * BLOCK_CELLS)])
        counts = [cells(slice(*span)).sum(axis=0) for span in pairwise([*starts, len(self.recording)])]
        table = pd.DataFrame(np.array(counts), self._periods[starts], self.recording.plant.sensors)
        return table.groupby(level=0).sum().stack().rename_axis(["period", "sensor"])

    @cached_property
    def _periods(self) -> pd.PeriodIndex:
        return self._period(self.recording.times)

    def _period(self, times: pd.DatetimeIndex) -> pd.PeriodIndex:
        recording = self.recording
        span = np.ptp(recording.sorted_times[[0, -1]]) if recording.machines else recording.clock[-1]
        return times.tz_localize(None).to_period(next((name for name, most in PERIODS.items() if span <= most), "Y"))

    def _order(self, column: pd.Series) -> pd.Series:
        return column.map(self.recording.plant.position) if column.name == "sensor" else column
