"""Score the naming of a fault's source, with the defaults, through `train` and `monitor`.

python -m benchmarks.root_cause DATA [--development] [--only simulators,loops,tep]

DATA holds faults/tep. With --development, only the faults and seeds that the ranking was developed on are scored.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

import stgraph
from benchmarks import loops
from benchmarks.repair import simulated
from stgraph.plant.description import PlantFile

# For each plant: the rows that train, and those of a trial before and after its fault begins.
TRIALS = {"sinter": (4000, 60, 60), "blast-furnace": (12000, 360, 180)}
BEFORE, AFTER = 150, 90  # the same for the loops
FAULT_START = 160
# The tags at each known cause, from its description by Downs and Vogel (1993). Faults 3, 9 and 15 hardly show, 13 has
# no place, and 16 to 20 are not published.
COOLING = ["valve_reactor_cooling", "reactor_temp", "reactor_water_temp"]
CONDENSER = ["valve_condenser_cooling", "separator_water_temp", "separator_temp"]
STREAM_4 = ["feed_ac", "valve_ac"]
CAUSES = {
    1: [*STREAM_4, "inlet_a", "inlet_c"],
    2: [*STREAM_4, "inlet_b", "vent_b"],
    4: COOLING,
    5: CONDENSER,
    6: ["feed_a", "valve_a"],
    7: STREAM_4,
    8: [*STREAM_4, "inlet_a", "inlet_b", "inlet_c"],
    10: ["stripper_temp"],
    11: COOLING,
    12: CONDENSER,
    14: COOLING,
    21: STREAM_4,
}


def simulator_trials(_, development):
    for name, (rows, before, after) in TRIALS.items():
        model = stgraph.train(name, simulated(name, 0, rows), "last")
        for number, (kind, fault) in enumerate(type(stgraph.simulator(name)).FAULTS.items()):
            for repeat in range(4 if development else 10):
                seed, ramp = (1000 if development else 2000) + 100 * number + repeat, (1, after // 6)[repeat % 2]
                frame = simulated(name, seed, before + after, [{"kind": kind, "start": before, "ramp": ramp}])
                yield name, kind, True, model, frame, before, [fault.source]


def loop_trials(_, development):
    """Each valve is a control. The plant file declares the loops, or leaves them to be found."""
    setpoints = {"feed_flow": "feed_set", "heater_temp": "heater_set"}
    declared = [
        {"measured": tag, "output": valve, "setpoint": setpoints.get(tag)} for tag, valve in loops.LOOPS.items()
    ]
    for name, more in (("loops declared", {"loops": declared}), ("loops found", {})):
        model = stgraph.train(PlantFile.parse(loops.PLANT | more), loops.history(4000, 0), "last")
        for number, fault in enumerate(loops.DEVELOPMENT if development else loops.FAULTS):
            for repeat in range(4):
                seed, ramp = (1000 if development else 2000) + 100 * number + repeat, (1, 30)[repeat % 2]
                frame = loops.history(BEFORE + AFTER, seed, fault, BEFORE, ramp)
                yield name, fault, fault in loops.DEVELOPMENT, model, frame, BEFORE, [loops.FAULTS[fault][1]]


def tennessee_eastman_trials(data, development):
    plant = stgraph.load_plant("tennessee-eastman")

    def run(name):
        table = np.loadtxt(data / "faults/tep" / f"{name}.dat.gz")
        frame = pd.DataFrame(table.T if name == "d00" else table, columns=plant.data.names)
        return frame.assign(time=pd.date_range("2000-01-01", periods=len(frame), freq="3min"))

    model = stgraph.train(plant, run("d00"), "last")
    for fault, sources in CAUSES.items():
        if fault % 2 or not development:
            yield "tennessee-eastman", str(fault), fault % 2 == 1, model, run(f"d{fault:02}_te"), FAULT_START, sources


def scored(plant, fault, developed_on, model, frame, start, sources):
    """A trial counts if the first event that is open after the fault began names its source."""
    watched, began = model.monitor(frame), frame["time"][start]
    named = next((event.suspects for event in watched.events.itertuples() if event.end >= began), [])
    first, three = (any(each in sources for each in named[:count]) for count in (1, 3))
    readings = watched.readings[watched.readings["time"] >= began]
    true = readings[[f"biased_{sensor}" != fault for sensor in readings["sensor"]]]
    found = {"detected": bool(named), "first": first, "in three": three}
    found["true readings corrected"] = (true["status"] == "corrected").mean()
    return {"plant": plant, "fault": fault, "developed on": developed_on} | found


PARTS = {"simulators": simulator_trials, "loops": loop_trials, "tep": tennessee_eastman_trials}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("stgraph").setLevel("ERROR")
    for part in arguments.only.split(","):
        table = pd.DataFrame([scored(*trial) for trial in PARTS[part](arguments.data, arguments.development)])
        for keys in (["plant", "fault"], ["plant", "developed on"]):
            print(table.groupby(keys, sort=False).mean(numeric_only=True).round(4).to_string())
        print(f"All {len(table)} trials:", table.mean(numeric_only=True).round(4).to_dict())
