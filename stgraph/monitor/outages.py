"""Losses of signal that leave no running row to judge: of every tag, or of the tag that marks stops."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stgraph.arrays import Flags
from stgraph.monitor.events import Direction, Event, EventKind, Priority, Suspect
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.monitor.rows import Block
from stgraph.plant.plant import Plant


@dataclass(frozen=True)
class OutageSettings:
    running: float = 0.75  # the share of the other tags that read within their running range if the plant runs


SETTINGS = OutageSettings()
ALL_LOST = "so is every other tag"  # the reason of a gap in all of them, for which the targets stand


class Outages:
    def __init__(self, plant: Plant, normal: NormalOperation) -> None:
        self.plant, self.ranges, self.step = plant, normal.ranges, pd.Timedelta(plant.step)
        self.longest_gap = float(normal.usual.longest_gap[0])
        self.tags = plant.indices(list(dict.fromkeys(rule.when for rule in plant.stoppages if rule.blank == "stopped")))
        self.delay = normal.usual.lost_after[self.tags].min(initial=np.inf)
        self.others = np.isfinite(normal.usual.lost_after) & (normal.spread > 0)
        self.others[self.tags] = False
        self.last: pd.Timestamp | None = None  # the time of the row before, if the plant was running
        self.blank: Event | None = None  # of a stop's tag; it is told once its on-delay has passed

    def events(self) -> list[Event]:
        return [self.blank] if self.blank and self.blank.alarms >= self.delay else []

    def take(self, block: Block) -> list[Event]:
        """Those that have ended."""
        ended, first = [], block.times[0]
        if self.last is not None and block.starts_run and not block.stopped:
            rows = round((first - self.last) / self.step) - 1
            if rows > self.longest_gap:
                event = self._event(self.last + self.step, list(self.plant.targets), ALL_LOST)
                ended.append(replace(event, end=first - self.step, alarms=rows, standing=False))
        self.last = None if block.stopped else block.times[-1]
        if self.blank or (block.stopped and self.tags):
            for time, blank, running in zip(block.times, *self._look(block), strict=True):
                if blank.any() and (running or self.events()):
                    names = [self.plant.sensors[tag] for tag in np.compress(blank, self.tags)]
                    event = self.blank or self._event(time, names, "the plant seems to run, and is not monitored")
                    self.blank = replace(event, end=time, alarms=event.alarms + 1)
                else:
                    ended += [replace(each, standing=False) for each in self.events()]
                    self.blank = None
        return ended

    def _look(self, block: Block) -> tuple[Flags, Flags]:
        """The stop's tags that are blank, and the rows in which the others say that the plant runs."""
        within = (self.ranges.low <= block.raw) & (block.raw <= self.ranges.high)
        running = within[:, self.others].sum(axis=1) > SETTINGS.running * self.others.sum()
        return np.isnan(block.raw[:, self.tags]) & block.stopped, running

    def _event(self, start: pd.Timestamp, sensors: list[str], reason: str) -> Event:
        suspects = tuple(Suspect(sensor, Direction.LOST, np.nan) for sensor in sensors[:3])
        key = f"OUTAGE {start.isoformat()}"
        return Event(start, start, EventKind.LOST, Priority.MEDIUM, 0, 0.0, suspects, True, reason, key)
