"""Score the repair of readings, with the defaults, through `train` and `monitor`.

python -m benchmarks.repair DATA [--development] [--only PLANT,...]

DATA holds plants/. With --development, only the rows and plants that the defaults were chosen on are scored.
"""

import argparse
import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd

import stgraph
from benchmarks.spoiling import judge, spoil, tolerances

MODEL = "last"  # every model carries the same normal operation, so the quickest serves
SIMULATORS = ("sinter", "sinter-noisy")
DEVELOPED_ON = ("sinter-strand", "furnace-gas", "gas-turbine", "batch-dryer", "continuous-line")
LEFT_OUT = ("sinter-strand-b", "aeration", "extruder", "furnace-silicon", "evaporator")
TRAINING_ROWS, TEST_ROWS = 4000, 2000


def simulated(name, seed, rows, faults=()):
    return stgraph.simulate(name, seed=seed, overrides={"simulator.rows": rows, "simulator.faults": list(faults)})


def case(name, data, development):
    """The plant file, the training rows and the test rows."""
    if name in SIMULATORS:
        return name, simulated(name, 0, TRAINING_ROWS), simulated(name, 1 if development else 2, TEST_ROWS)
    folder = data / "plants" / name
    frame, rows = pd.read_csv(folder / "data.csv"), json.loads((folder / "task.json").read_text())["train_rows"]
    frame, rows = (frame[:rows], rows * 3 // 4) if development else (frame, rows)
    return folder / "plant.yaml", frame[:rows], frame[rows:]


def repair(plant_file, training, test, seed):
    model = stgraph.train(plant_file, training, MODEL)
    plant = model.plant
    gauges = [tag for tag in plant.tags if tag not in plant.controls and not plant.details[tag].held]
    training, truth = (model.read(each).to_frame() for each in (training, test))
    past, clean = training[gauges].to_numpy(), truth[gauges].to_numpy()
    readings, kinds = spoil(clean, past, seed)

    def judged(readings):
        watched = model.monitor(truth.assign(**dict(zip(gauges, readings.T, strict=True)))).readings
        values = watched.pivot(index="time", columns="sensor", values="value").reindex(truth["time"])[gauges]
        return judge(clean, readings, kinds, values.to_numpy(), tolerances(past))

    scores = judged(readings)
    # What is left if every fault is found in its first row: the error of the estimates alone.
    scores["unreliable if all were found"] = judged(np.where(kinds == "", readings, np.nan))["unreliable after"]
    counts = model.monitor(truth).sensors.set_index("sensor").loc[gauges].sum()
    return scores | {"unspoiled: corrected": counts["corrected"] / np.isfinite(clean).sum()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only")
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("stgraph").setLevel("ERROR")
    development = arguments.development
    names = arguments.only.split(",") if arguments.only else SIMULATORS + DEVELOPED_ON + LEFT_OUT * (not development)
    results = {name: repair(*case(name, arguments.data, development), 0 if development else 100) for name in names}
    print("In % of readings:", (100 * pd.DataFrame(results).T).round(2).to_string(), sep="\n")
