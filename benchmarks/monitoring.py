"""Score fault detection and events, with the defaults, through `train` and `monitor`.

python -m benchmarks.monitoring DATA [--only tep,skab,water,paper,furnace] [--development]

DATA holds faults/, exports/furnace-database.csv and cases/furnace/plant.yaml. With --development, only the data that
the defaults were chosen on is scored.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import stgraph

MODEL = "last"  # every model has the same normal operation, so the quickest serves
FAULT_START = 160
SKAB_TRAINING = 400
WATER_DEVELOPMENT = 3208  # rows, which hold the first four of the seven attacks
PAPER_TRAINING, PAPER_DEVELOPMENT = 9000, 13_700


def tennessee_eastman(data, development):
    plant = stgraph.load_plant("tennessee-eastman")

    def run(name):
        table = np.loadtxt(data / "faults/tep" / f"{name}.dat.gz")
        frame = pd.DataFrame(table.T if name == "d00" else table, columns=plant.data.names)
        return frame.assign(time=pd.date_range("2000-01-01", periods=len(frame), freq="3min"))

    model = stgraph.train(plant, run("d00"), MODEL)
    normal = model.monitor(run("d00_te")).alarms
    limit = np.sort(normal["score"])[-10]
    faults = range(1, 22, 2 if development else 1)
    watched = {fault: model.monitor(run(f"d{fault:02}_te")) for fault in faults}
    alarms = pd.concat({fault: each.alarms[FAULT_START:] for fault, each in watched.items()})
    table = alarms.assign(at_one_percent=alarms["score"] > limit).groupby(level=0)[["at_one_percent", "alarm"]].mean()
    table["events"] = [len(each.events) for each in watched.values()]
    print(f"Tennessee Eastman: {normal['alarm'].mean():.2%} of the normal run alarms at the default limit")
    print("  by fault:", (100 * table["at_one_percent"]).round().to_dict())
    for name, part in (("all", table), *table.groupby(np.where(table.index % 2, "odd", "even"))):
        print(f"  {name}:", part.mean().round(3).to_dict())


def skab(data, development):
    parts = []
    for path in sorted((data / "faults/skab").glob("*/*.csv")):
        if development and int(path.stem) % 2:
            continue
        frame = pd.read_csv(path, sep=";", parse_dates=["datetime"])
        readings = frame.drop(columns=["anomaly", "changepoint"])
        alarms = stgraph.train("skab", readings[:SKAB_TRAINING], MODEL).monitor(readings).alarms
        scored = frame[SKAB_TRAINING:].merge(alarms, how="left", left_on="datetime", right_on="time", validate="1:1")
        parts.append(scored.assign(odd=int(path.stem) % 2))
    rows = pd.concat(parts)
    for name, part in (("all files", rows), *((("even", "odd")[odd], each) for odd, each in rows.groupby("odd"))):
        alarm, truth = part["alarm"] == 1, part["anomaly"] == 1
        f1 = 2 * (alarm & truth).sum() / (alarm.sum() + truth.sum())
        print(
            f"SKAB, {name}: F1 {f1:.3f}, false alarms {alarm[~truth].mean():.2%}, missed {1 - alarm[truth].mean():.2%}"
        )


def without_a_graph(frame, step):
    """A model of a table of which nothing is known."""
    sensors = list(frame.columns.drop("time"))
    plant = {"name": "table", "step": step, "window": 24, "horizon": 3, "stages": {"all": sensors}}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "plant.yaml").write_text(yaml.safe_dump(plant | {"targets": sensors[:1]}))
        return stgraph.train(path, frame, MODEL)


def water(data, development):
    normal, attacks = (pd.read_csv(data / f"faults/water/{name}.csv.gz") for name in ("normal", "attacks"))
    attacks, model = attacks[:WATER_DEVELOPMENT] if development else attacks, without_a_graph(normal, "1h")
    for rate in (0.01, 0.03):
        rows = attacks.assign(alarm=model.monitor(attacks.drop(columns="label"), false_alarms=rate).alarms["alarm"])
        for name, part in (("all", rows), *rows.groupby(np.where(rows.index < WATER_DEVELOPMENT, "first", "rest"))):
            false, detected = part.groupby("label")["alarm"].mean()
            print(f"Water, {rate:.0%} chosen, {name}: {detected:.1%} detected, {false:.2%} false alarms")


def paper(data, development):
    frame = pd.read_csv(data / "faults/paper/machine.csv.gz").drop(columns="sheet_break")
    later = frame[PAPER_TRAINING : PAPER_DEVELOPMENT if development else None]
    watched = without_a_graph(frame[:PAPER_TRAINING], "2min").monitor(later)
    events, times = watched.events, pd.to_datetime(later["time"])
    shift = events.loc[events["alarms"].idxmax()]
    inside = pd.concat([times.between(each.start, each.end) for each in events.drop(shift.name).itertuples()], axis=1)
    print(f"Paper: {shift['kind']} from {shift['start']} to {shift['end']}: {shift['description']}")
    print(f"  {len(events) - 1} other events hold {inside.any(axis=1).mean():.1%} of the rows;", end=" ")
    print(inside.any(axis=1).groupby(np.where(times.index < PAPER_DEVELOPMENT, "first", "rest")).mean().to_dict())
    print(events.nlargest(8, "alarms")[["start", "alarms", "kind", "description"]].to_string(header=False))


def furnace(data, _):
    plant, export = data / "cases/furnace/plant.yaml", data / "exports/furnace-database.csv"
    frame = pd.read_csv(export, dtype=str)
    training = frame[pd.to_datetime(frame["DATE_TIME"], format="%d-%m-%y %H:%M") < "2021-10-01"]
    watched = stgraph.train(plant, training, MODEL).monitor(export, since="2021-10-01")
    events, stops = watched.events, watched.times[np.diff(watched.recording.stopped.astype(int), prepend=1) > 0]
    late = [((stops > start) & (stops < start + pd.Timedelta("2h"))).any() for start in events["start"]]
    print(
        f"Furnace: {len(events)} events, of which {sum(late)} begin within two hours before one of {len(stops)} stops"
    )
    print("  drifted, by month:", watched.flags["drifted"].groupby(watched.times.month).mean().round(2).to_dict())
    print(events[["start", "end", "kind", "priority", "description"]].to_string(header=False))


PARTS = {"tep": tennessee_eastman, "skab": skab, "water": water, "paper": paper, "furnace": furnace}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("stgraph").setLevel("ERROR")
    for part in arguments.only.split(","):
        PARTS[part](arguments.data, arguments.development)
