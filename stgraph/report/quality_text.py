"""What `check` found, as text for a terminal."""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from rich.cells import cell_len

from stgraph.data.quality import DataQuality
from stgraph.errors import some
from stgraph.formatting import number
from stgraph.plant.fields import format_duration
from stgraph.plant.names import printable

BAR, PLAIN_BAR, BAR_WIDTH = " ▁▂▃▄▅▆▇█", " .,:-=+*#", 16


def quality_text(quality: DataQuality) -> str:
    computed = [f"{relation.column} is {relation}" for relation in quality.computed]
    parts = (
        _reading(quality),
        _rows(quality),
        _machines(quality),
        _sensors(quality),
        _periods(quality),
        _section("Computed from other columns:", computed),
        _section("Look at:", quality.warnings),
    )
    return "\n\n".join(filter(None, ("\n".join(map(printable, part)) for part in parts)))


def _reading(quality: DataQuality) -> Iterator[str]:
    read_log = quality.read_log
    yield f"Read {read_log.rows.total():,} rows from {some(read_log.rows)}."
    yield from (f"Dropped {count:,} rows of {file}: {reason}." for (file, reason), count in read_log.dropped.items())
    yield from read_log.notes
    if read_log.ignored:
        yield f"Not in the plant file: {some(read_log.ignored)}."


def _rows(quality: DataQuality) -> Iterator[str]:
    recording, plant = quality.recording, quality.recording.plant
    step = f"{'about ' * (plant.file.step == 'event')}{format_duration(plant.step)}"
    runs, stops = (len(np.unique(recording.run[chosen])) for chosen in (~recording.stopped, recording.stopped))
    first, last = recording.times.min(), recording.times.max()
    yield f"{len(recording):,} steps of {step} from {first} to {last}, in {runs:,} run{'s' * (runs != 1)}."
    if plant.stoppages:
        yield f"Stopped or restarting: {recording.stopped.sum():,} steps, in {stops:,} stoppage{'s' * (stops != 1)}."
    yield f"Usable windows: {', '.join(f'{count:,} for {part}' for part, count in quality.windows.items())}."


def _machines(quality: DataQuality) -> Iterator[str]:
    if not quality.recording.machines:
        return iter(())
    rows = [[str(cell) for cell in row] for row in quality.machines.itertuples(index=False)]
    return _aligned([list(quality.machines), *rows], numeric=range(3, 7))


def _sensors(quality: DataQuality) -> Iterator[str]:
    present = quality.present
    if quality.recording.machines:
        present = present[np.argsort(quality.recording.rank, kind="stable")]
    shares = np.array([part.mean(axis=0) for part in np.array_split(present, min(BAR_WIDTH, len(present)))])
    # Only a stretch with every reading is full, and only one with none is empty.
    levels = np.where(shares == 1, len(BAR) - 1, np.ceil(shares * (len(BAR) - 2))).astype(int)
    marks = BAR if "utf" in (getattr(sys.stdout, "encoding", None) or "utf").lower() else PLAIN_BAR
    rows = [["sensor", "role", "read", "measured", "low", "mean", "high", "unit", "first to last", "masked"]]
    plant = quality.recording.plant
    for (sensor, row), bar in zip(quality.sensors.iterrows(), levels.T, strict=True):
        numbers = ["" if np.isnan(row[key]) else number(row[key], 6) for key in ("low", "mean", "high")]
        numbers = numbers if plant.is_amount(name := str(sensor)) else [""] * 3
        unit = plant.details[name].unit if plant.is_amount(name) else f"{len(plant.categories[name])} states"
        counts = [f"{row[key]:,}" for key in ("read", "measured")]
        sparkline = "".join(marks[n] for n in bar)
        rows.append([name, row["role"], *counts, *numbers, unit, sparkline, _reasons(row.iloc[6:])])
    return _aligned(rows, numeric=range(2, 7))


def _periods(quality: DataQuality) -> Iterator[str]:
    if quality.present.all() and quality.periods.shape[1] == 4:
        return iter(())
    rows = [["period", "steps", "measured", "masked"]]
    for period, table in quality.periods.groupby("period", sort=False):
        share = f"{table['measured'].sum() / table['rows'].sum():.1%}" if table["rows"].any() else ""
        rows.append([str(period), f"{table['rows'].max():,}", share, _reasons(table.iloc[:, 4:].sum())])
    return _aligned(rows, numeric=range(1, 3))


def _section(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)] if lines else []


def _reasons(counts: pd.Series) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)


def _aligned(rows: list[list[str]], numeric: range) -> Iterator[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = ((cell, " " * (width - cell_len(cell))) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(pad + cell if n in numeric else cell + pad for n, (cell, pad) in enumerate(padded)).rstrip()
