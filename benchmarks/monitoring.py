"""Score fault detection, repair and the naming of suspects, with the defaults, through `train` and `monitor`.

python -m benchmarks.monitoring DATA [--only tep,skab,repair,suspects] [--development]

DATA holds faults/tep, faults/skab and plants/. With --development, only the data that the defaults were chosen on is
scored.
"""

import argparse
import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd

import stgraph
from benchmarks.spoiling import judge, spoil, tolerances

MODEL = "last"  # every model carries the same norms, so the quickest serves
FAULT_START = 160
SKAB_TRAINING = 400
REAL_PLANTS = ("furnace-gas", "sinter-strand")
SIMULATORS = ("sinter", "sinter-noisy")
TRAINING_ROWS, TEST_ROWS = 4000, 2000
# For each plant: the rows that train, and those of a trial before and after its fault begins.
TRIALS = {"sinter": (4000, 60, 60), "blast-furnace": (12000, 360, 180)}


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
    scores = {fault: model.monitor(run(f"d{fault:02}_te")).alarms["score"][FAULT_START:] for fault in faults}
    detected = pd.Series({fault: (score > limit).mean() for fault, score in scores.items()})
    print(f"Tennessee Eastman: mean detection {detected.mean():.1%}; by fault", (100 * detected).round().to_dict())
    print("  by odd number:", detected.groupby(detected.index % 2 == 1).mean().round(3).to_dict(), end="")
    print(f"; at the default limit, {normal['alarm'].mean():.1%} of the normal run alarms")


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


def simulated(name, seed, rows, faults=()):
    return stgraph.simulate(name, seed=seed, overrides={"simulator.rows": rows, "simulator.faults": list(faults)})


def repair_cases(data, development):
    for name in SIMULATORS:
        yield name, name, simulated(name, 0, TRAINING_ROWS), simulated(name, 1 if development else 2, TEST_ROWS)
    for name in REAL_PLANTS:
        folder = data / "plants" / name
        frame, rows = pd.read_csv(folder / "data.csv"), json.loads((folder / "task.json").read_text())["train_rows"]
        frame, rows = (frame[:rows], rows * 3 // 4) if development else (frame, rows)
        yield name, folder / "plant.yaml", frame[:rows], frame[rows:]


def repair(data, development):
    results = {}
    for name, plant_file, training, test in repair_cases(data, development):
        model = stgraph.train(plant_file, training, MODEL)
        plant = model.plant
        gauges = [tag for tag in plant.tags if tag not in plant.controls and not plant.details[tag].held]
        training, truth = (model.read(each).to_frame() for each in (training, test))
        past, clean = training[gauges].to_numpy(), truth[gauges].to_numpy()
        readings, kinds = spoil(clean, past, seed=0 if development else 100)
        watched = model.monitor(truth.assign(**dict(zip(gauges, readings.T, strict=True)))).readings
        values = watched.pivot(index="time", columns="sensor", values="value").reindex(truth["time"])[gauges]
        results[name] = judge(clean, readings, kinds, values.to_numpy(), tolerances(past))
        unspoiled = model.monitor(truth)
        counts = unspoiled.sensors.set_index("sensor").loc[gauges].sum()
        results[name]["unspoiled: corrected"] = counts["corrected"] / np.isfinite(clean).sum()
        results[name]["unspoiled: rows in alarm"] = unspoiled.alarms["alarm"].mean()
    print("Repair, in % of readings:", (100 * pd.DataFrame(results)).round(2), sep="\n")


def suspects(_, development):
    """A trial counts if the first event that is open after the fault began names its source."""
    trials = []
    for name, (rows, before, after) in TRIALS.items():
        model = stgraph.train(name, simulated(name, 0, rows), MODEL)
        for number, (kind, fault) in enumerate(type(stgraph.simulator(name)).FAULTS.items()):
            for repeat in range(4 if development else 10):
                seed = (1000 if development else 2000) + 100 * number + repeat
                ramp = (1, after // 6)[repeat % 2]
                frame = simulated(name, seed, before + after, [{"kind": kind, "start": before, "ramp": ramp}])
                watched, began = model.monitor(frame), frame["time"][before]
                named = next((event.suspects for event in watched.events.itertuples() if event.end >= began), [])
                source = watched.readings.query("sensor == @fault.source and time >= @began")
                trials.append(
                    {
                        "plant": name,
                        "fault": kind,
                        "detected": bool(named),
                        "first": fault.source in named[:1],
                        "in three": fault.source in named[:3],
                        "source corrected": (source["status"] == "corrected").mean(),
                    }
                )
    table = pd.DataFrame(trials).set_index(["plant", "fault"])
    print(table.groupby(["plant", "fault"]).mean().round(2))
    print(f"In three, of those detected: {table['in three'][table['detected']].mean():.1%}")
    print(f"Suspects, over {len(table)} faults:", table.mean().round(3).to_dict())


PARTS = {"tep": tennessee_eastman, "skab": skab, "repair": repair, "suspects": suspects}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("stgraph").setLevel("ERROR")
    for part in arguments.only.split(","):
        PARTS[part](arguments.data, arguments.development)
