"""How often `check --against` reports a plant that has not changed, and whether it names the sensor that has.

python -m benchmarks.changes [--seed N]
"""

import argparse
import logging

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import stgraph

TRAININGS, CHECKS, LINES, STAGES = 3, 8, 3, 4
SENSORS = [[f"s{line}{stage}" for stage in range(STAGES)] for line in range(LINES)]
PLANT = {
    "name": "lines",
    "step": "1min",
    "window": 12,
    "horizon": 3,
    "stages": {f"line{n}": sensors for n, sensors in enumerate(SENSORS)},
    "targets": ["s03"],
}
FAULTS = ("bias", "gain", "offset", "noise")  # of the instrument, the process, the process and the instrument


def lines(rng, rows, time_constant, day=0, fault=None):
    """Three chains of four sensors, each driven by an AR(1) disturbance. A fault is in the second sensor of one."""
    pole, table = np.exp(-1 / time_constant), {}
    for sensors in SENSORS:
        start = [rng.normal() * pole]
        signal = lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=rows + 20), zi=start)[0]
        for sensor in sensors:
            here = fault if sensor == "s11" else None
            signal = np.roll(signal, 1) * (1.6 if here == "gain" else 1) + (here == "offset")
            signal = signal + 0.1 * rng.normal(size=len(signal))
            noise = (0.6 if here == "noise" else 0.1) * rng.normal(size=rows)
            table[sensor] = 50 + signal[20:] + noise + (here == "bias")
    return pd.DataFrame(table).assign(time=pd.date_range(pd.Timestamp(2024, 1, 1 + day), periods=rows, freq="1min"))


def chains(seed):
    rng, trials = np.random.default_rng(seed), []
    for rows, time_constant in [(500, 5), (500, 50), (5000, 5), (5000, 50), (5000, 500), (5000, 5000)]:
        for _ in range(TRAININGS):
            model = stgraph.train(stgraph.load_plant(PLANT), lines(rng, rows, time_constant), "last")
            for fault in [None] * CHECKS + list(FAULTS):
                length = int(rows * rng.choice([0.3, 1] if fault else [0.05, 0.3, 1]))
                found = stgraph.check(data=lines(rng, length, time_constant, 10, fault), against=model).changes
                blamed = set(found["sensor"][found["kind"].isin(["relation", "scatter"])])
                scores = {"first": list(found["sensor"][:1]) == ["s11"], "blames others": bool(blamed - {"s11"})}
                scores = {fault: scores["first"]} | scores if fault else {"false report": bool(len(found))}
                trials.append({"rows": rows, "time constant": time_constant} | scores)
    table = pd.DataFrame(trials).astype(float)
    print(table.groupby(["rows", "time constant"]).mean().round(2).to_string())
    print(table.drop(columns=["rows", "time constant"]).agg(["mean", "count"]).round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    logging.getLogger("stgraph").setLevel("ERROR")
    chains(parser.parse_args().seed)
