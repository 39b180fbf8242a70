"""The newest rows of a stream, as the Recording that a file of all its rows would end with."""

from collections.abc import Iterator
from datetime import tzinfo

import numpy as np

from stgraph.data.reading import record
from stgraph.data.recording import Recording
from stgraph.io.aligned import Aligned
from stgraph.io.alignment.clock import calendar_of
from stgraph.io.alignment.rows import longest_gap
from stgraph.io.calendar import Calendar
from stgraph.io.times import SECOND, microseconds, to_index
from stgraph.live.reading import Reading
from stgraph.plant.fields import in_steps
from stgraph.plant.plant import ELAPSED, Plant

SPARE = 128  # rows beyond what the model and the plant file call for: for late reports, and the rules' recent samples
LONGEST_SILENCE = 1000  # rows of `max_gap` that are kept, to tell that a target has fallen silent


class History:
    """A sliding buffer of `size` rows. The oldest also holds what is still remembered of those that were dropped."""

    def __init__(self, plant: Plant, lookback: int, zone: tzinfo | None) -> None:
        self.plant, self.zone, self.step = plant, zone, microseconds(plant.step)
        silence = plant.window + min(plant.max_gap, LONGEST_SILENCE)
        self.size = max(lookback, silence) + _longest_memory(plant) + SPARE
        self.events, self.reach = plant.file.step == "event", longest_gap(plant, self.step)
        self.sampled: int | None = None  # the time of the last row that held something
        sensors = len(plant.sensors)
        self.late = plant.indices([sensor for sensor in plant.tags if sensor in plant.late])
        self.lasting = np.array([plant.details[name].held or name in plant.late for name in plant.sensors])

        self.times, self.run, self.readings = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, sensors))
        self.waited = np.zeros((0, len(self.late)), np.int64)  # rows until each late sample arrived
        self.values, self.age = np.zeros((0, sensors)), np.zeros((0, sensors), np.int32)
        self.stopped, self.segment = np.zeros(0, bool), np.zeros(0, np.int64)  # runs, cut at stoppages

    @property
    def newest(self) -> int | None:
        return int(self.times[-1]) if len(self.times) else None

    def missed(self, reading: Reading) -> Iterator[Reading]:
        """The blank rows that lead up to `reading`, where the gap before it is too short to end the run."""
        if self.newest is None or self.events or reading.starts_run or reading.time - self.newest <= self.step:
            return
        if self._within_reach(reading):
            for time in self._calendar(reading.time).between(self.newest, reading.time - 1):
                yield Reading.blank(time, len(reading.raw))

    def _calendar(self, time: int) -> Calendar:
        """That of the rows so far and the one that ends at `time`."""
        return calendar_of(self.plant, to_index(np.append(self.times, time), self.zone))

    def _follows(self, time: int) -> bool:
        return time - self.times[-1] == self.step or self._calendar(time).after(self.times[-1:], 1)[0] == time

    def _within_reach(self, reading: Reading) -> bool:
        return self.sampled is not None and reading.time - self.sampled <= self.reach

    def add(self, reading: Reading) -> None:
        """Take a row. Several may come before the next `recording`, which is much the dearer call."""
        while len(self.values) == len(self.times) >= self.size:
            self._drop_oldest()
        follows = self.newest is not None and (self.events or self._follows(reading.time))
        opens = reading.starts_run or not follows or not (reading.empty or self._within_reach(reading))
        row = reading.values
        if ELAPSED in self.plant.position and not opens:
            row[self.plant.position[ELAPSED]] = (reading.time - self.times[-1]) / SECOND
        if not reading.empty:
            self.sampled = reading.time
        self.times, self.readings = np.append(self.times, reading.time), np.vstack([self.readings, row])
        self.run = np.append(self.run, self.run[-1] + opens if len(self.run) else 0)
        self.waited = np.vstack([self.waited, np.zeros(len(self.late), np.int64)])
        for column, sampled, value in reading.late:
            place = int(np.searchsorted(self.times, sampled))
            if self.readings[place, column] != value:
                self.readings[place, column] = value
                self.waited[place, self.late.index(column)] = len(self.times) - 1 - place

    def recording(self) -> Recording:
        """The rows so far. It is good until the next is added."""
        rows = np.arange(len(self.times))
        reported = {self.plant.sensors[column]: rows + self.waited[:, n] for n, column in enumerate(self.late)}
        seen = record(Aligned(self.plant, to_index(self.times, self.zone), self.run, self.readings, reported=reported))
        first = len(self.values)
        self.values, self.age = np.vstack([self.values, seen.values[first:]]), np.vstack([self.age, seen.age[first:]])
        self.stopped = np.append(self.stopped, seen.stopped[first:])
        self.segment = np.append(self.segment, 0 * rows[first:])
        for row in range(max(first, 1), len(rows)):
            self.segment[row] = self.segment[row - 1] + (seen.run[row] != seen.run[row - 1])
            if self.segment[row] == self.segment[row - 1]:
                self._carry_on(seen, row)
        tables = self.values, self.age, seen.measured, self.stopped, self.readings
        return Recording(self.plant, seen.times, self.segment, *tables, wait=seen.wait)

    def _carry_on(self, seen: Recording, row: int) -> None:
        """Where a row brings no news, what was known stands, though its sample may have been dropped."""
        (before, values), (age_before, age) = seen.values[row - 1 : row + 1], seen.age[row - 1 : row + 1]
        stands = (values == before) & (age == age_before + 1) | np.isnan(values) & np.isnan(before)
        self.values[row] = np.where(stands, self.values[row - 1], values)
        self.age[row] = np.where(stands, (self.age[row - 1] + 1) * np.isfinite(self.values[row]), age)

    def _drop_oldest(self) -> None:
        if self.segment[0] == self.segment[1]:
            self.readings[1] = np.where(self.lasting & np.isnan(self.readings[1]), self.readings[0], self.readings[1])
            carried = np.isnan(self.values[1]) & np.isfinite(self.values[0])
            self.values[1, carried], self.age[1, carried] = self.values[0, carried], self.age[0, carried] + 1
        for name in ("times", "run", "readings", "waited", "values", "age", "stopped", "segment"):
            setattr(self, name, getattr(self, name)[1:])


def _longest_memory(plant: Plant) -> int:
    """In steps: how far back the plant file's delays, fills, rules and restart margins look, one upon the other."""
    spans = [
        [getattr(each, key) or 0 for each in plant.details.values()] for key in ("delay", "fill", "frozen", "smooth")
    ]
    spans.append([stoppage.restart for stoppage in plant.stoppages])
    return sum(max((in_steps(span, plant.step) for span in each), default=0) for each in spans)
