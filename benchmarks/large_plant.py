"""A plant of any size, with its historian export, for timing."""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml
from scipy.signal import lfilter

TAGS = ["sp1", "sp2", *(f"t{number:02}" for number in range(1, 17)), "out", "lab"]  # of each unit
LAB_EVERY = 60  # rows
OUTAGE_EVERY, OUTAGE = 40_000, 180  # rows


def unit(rng: np.random.Generator, feed: np.ndarray) -> np.ndarray:
    """(tag, row). The feed passes down a chain of lags; one setpoint acts at its start, and one near its end."""
    rows = len(feed)
    setpoints = [rng.normal(size=rows)[(rng.random(rows) < 1 / 200).cumsum()] for _ in range(2)]
    signals, drive = [*setpoints], 0.6 * feed + setpoints[0]
    for tag in TAGS[2:-1]:
        inertia, drive = rng.uniform(0.2, 0.7), drive + (tag == "t14") * np.tanh(setpoints[1])
        drive = lfilter([1 - inertia], [1, -inertia], np.roll(drive, 1) + rng.normal(0, 0.3, rows))
        signals.append(drive := drive / drive.std())
    return np.array([*signals, drive[np.arange(rows) // LAB_EVERY * LAB_EVERY]])


def recorded(rng: np.random.Generator, signal: np.ndarray, noisy: bool) -> pa.Array:
    """In its own units and to three decimals, with one reading in a thousand blank."""
    noise = rng.normal(0, 0.05, len(signal)) if noisy else 0
    values = 10 ** rng.uniform(0.5, 3) * (1 + 0.05 * (signal + noise))
    return pa.array(values.round(3).astype(np.float32), mask=rng.random(len(signal)) < 0.001)


def write_plant(folder: Path, sensors: int, rows: int, step: str) -> None:
    """`plant.yaml` and `export.csv`: a line of units of 20 sensors, each with two controls and a target."""
    rng, units = np.random.default_rng(0), [f"u{number:03}" for number in range(sensors // len(TAGS))]
    columns, feed = {"time": pa.array(pd.date_range("2025-01-01", periods=rows, freq=step, unit="s"))}, np.zeros(rows)
    for name in units:
        signals = unit(rng, feed)
        for tag, signal in zip(TAGS, signals, strict=True):
            columns[f"{name}_{tag}"] = recorded(rng, signal, noisy=not tag.startswith(("sp", "lab")))
        feed = signals[TAGS.index("out")]
    running = np.arange(rows) % OUTAGE_EVERY < OUTAGE_EVERY - OUTAGE
    folder.mkdir(parents=True, exist_ok=True)
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns).filter(running), folder / "export.csv", options)

    plant = {"name": "line", "step": step, "window": 12, "horizon": 12}
    plant["stages"] = {name: [f"{name}_*"] for name in units}
    plant |= {"targets": ["*_out"], "controls": ["*_sp1", "*_sp2"], "sensors": {"*_lab": {"held": True}}}
    plant["edges"] = [{"chain": [f"{name}_sp1", f"{name}_t*", f"{name}_out"], "lag": step} for name in units]
    links = [(f"{name}_sp2", f"{name}_t14") for name in units] + [(f"{a}_out", f"{b}_t01") for a, b in pairwise(units)]
    plant["edges"] += [{"from": source, "to": target, "lag": step} for source, target in links]
    (folder / "plant.yaml").write_text(yaml.safe_dump(plant, default_flow_style=None, sort_keys=False))


if __name__ == "__main__":  # in a process of its own, whose peak memory the timed ones do not inherit
    write_plant(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
