"""Time the dashboard's trends over a long live record, in CPU time.

python -m benchmarks.trends [--days 90] [--sensors 30]
"""

import argparse
import gc
import tempfile
import time
from datetime import timedelta
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from stgraph.io.times import DAY, SECOND
from stgraph.live.record import LiveRecord
from stgraph.live.trends import SETTINGS
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile

STEP = 60 * SECOND


def fill(rows: int, db: Connection) -> None:
    db.executemany("INSERT INTO rows VALUES (?, '', '', 0, 0, 0, 0, '', '', '')", ((n * STEP,) for n in range(rows)))
    db.execute(
        "INSERT INTO cells SELECT at, id, 0, 0, random() / 1e18, 0, 0, 0 FROM rows CROSS JOIN sensors ORDER BY 1, 2"
    )


def milliseconds(work) -> float:
    began = time.process_time()
    work()
    return 1000 * (time.process_time() - began)


def measure(path: Path, days: int, sensors: int) -> None:
    names, rows = [f"s{number}" for number in range(sensors)], days * DAY // STEP
    file = PlantFile.parse(
        {"name": "long", "step": "1min", "window": 8, "horizon": 4, "stages": {"all": "*"}, "targets": "s0"}
    )
    with LiveRecord(path, bind(file, names, timedelta(minutes=1)), "replay", "replay") as record:
        record.db.write(partial(fill, rows))
        end = (rows - 1) * STEP

        def summarise(db: Connection) -> None:
            for _ in range(rows // SETTINGS.block):
                record.trends.summarise(db, end)

        took = milliseconds(partial(record.db.write, summarise))
        print(f"{rows:,} rows; summarising took {took / rows:.2f} ms for each")
        gc.freeze()  # as the service does
        for span in (1, 5, 30, days):
            trend = milliseconds(partial(record.trends.read, ["s0"], end - span * DAY, end, None))
            every_row = milliseconds(partial(record.trend, ["s0"], span * DAY // STEP, end))
            print(f"{span:3} days: {trend:4.0f} ms; reading every row, {every_row:4.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--sensors", type=int, default=30)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch) / "live.sqlite", given.days, given.sensors)
