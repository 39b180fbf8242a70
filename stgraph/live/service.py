"""The loop: each row is read, worked out, recorded and only then shown."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing

from stgraph.live.desk import Desk
from stgraph.live.pipeline import Pipeline, Step
from stgraph.live.reading import Quality, Reading
from stgraph.live.record import Record
from stgraph.live.sources import Source

PATIENCE = 5.0  # seconds by which a row may be overdue, beyond half its interval


class Service:
    def __init__(
        self, pipeline: Pipeline, source: Source, record: Record, writable: Sequence[str], fresh_for: float
    ) -> None:
        self.pipeline, self.source, self.record, self.plant = pipeline, source, record, pipeline.plant
        self.desk = Desk(source, record, writable, fresh_for, self.stale)
        self.latest: Step | None = None
        self.arrived, self.rows = 0.0, 0

    def stale(self) -> str | None:
        """Why what is on show no longer describes the plant, if it does not."""
        if self.source.problem:
            return self.source.problem
        if self.latest is None:
            return "waiting for the first row"
        quality = self.latest.reading.quality[self.plant.indices(self.plant.tags_for(self.plant.targets))]
        if self.latest.reading.empty or set(quality.tolist()) <= {Quality.BAD, Quality.STALE}:
            return "no target has a fresh, good value"
        # By the wall clock, which also runs while a machine sleeps.
        overdue = abs(time.time() - self.arrived) > 1.5 * self.source.interval + PATIENCE
        return "the next row is overdue" if overdue else None

    def recall(self, earlier: Iterable[Reading] = ()) -> None:
        """Pick up where the record ends. Rows `earlier` than it make up what it is too short for."""
        recorded = list(self.record.recent(self.pipeline.memory))
        before = [reading for reading in earlier if not recorded or reading.time < recorded[0][0].time]
        self.pipeline.recall(([(reading, None) for reading in before] + recorded)[-self.pipeline.memory :])

    async def steps(self) -> AsyncGenerator[Step, None]:
        history = self.pipeline.history
        async with aclosing(self.source.readings(history.newest)) as readings:
            async for reading in readings:
                for row in [*history.missed(reading), reading]:
                    arrived = time.time()
                    step = await asyncio.to_thread(self.pipeline.step, row)
                    self.record.add(step)
                    self.latest, self.arrived = step, arrived
                    await self.desk.update(step)
                    self.rows += 1
                    yield step
