"""Score `check --against` and the call to retrain, on plants that have changed and on plants that have not.

python -m benchmarks.changes DATA [--only chains,steady,furnace] [--seed N] [--model NAME]

DATA holds faults/tep, exports/furnace-database.csv and cases/furnace. docs/validation.md gives the method.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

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


def chains(options):
    rng, trials = np.random.default_rng(options.seed), []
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


def steady(options):
    """Plants that have not changed: Tennessee Eastman's two normal runs, and other seeds of the simulated strand."""
    plant = stgraph.load_plant("tennessee-eastman")
    runs = [np.loadtxt(options.data / f"faults/tep/{name}.dat.gz") for name in ("d00", "d00_te")]
    first, second = (
        pd.DataFrame(table, columns=plant.data.names).assign(time=pd.date_range(start, periods=len(table), freq="3min"))
        for table, start in zip([runs[0].T, runs[1]], ["2000-01-01", "2000-02-01"], strict=True)
    )
    strands = [stgraph.simulate("sinter", seed=options.seed + n, overrides={"simulator.rows": 4000}) for n in range(4)]
    later = [each.assign(time=each["time"] + pd.Timedelta(days=100)) for each in strands[1:]]
    for name, training, others in ((plant, first, [second]), ("sinter", strands[0], later)):
        model = stgraph.train(name, training, "ridge")
        for data in others:
            found, skill = stgraph.check(data=data, against=model).changes, model.monitor(data).skill
            calls = f"{skill['retrain'].sum()} calls in {skill['recent'].count()} tests"
            print(f"{model.plant.name}: {calls}; changes: {found['description'].tolist()}", flush=True)


def furnace(options):
    """Trained on July to September, and again up to 17 December; both are scored on the rows after that."""
    plant, cut = options.data / "cases/furnace/plant.yaml", "2021-12-17 17:00"
    history = stgraph.read(plant, options.data / "exports/furnace-database.csv")
    old, new = (stgraph.train(plant, history[: history.row_at(end)], options.model) for end in ("2021-10-01", cut))
    december = history[history.row_at("2021-12-01") :].to_frame()
    print(stgraph.check(data=december, against=old).compared)
    if options.no_online:
        old, new = (stgraph.TrainedModel(replace(each.forecaster, online=None)) for each in (old, new))
    skill = old.monitor(history, "2021-10-01").skill
    print("First calls:", skill[skill["retrain"] == 1].groupby("sensor")["end"].first().to_dict())
    last = history.to_frame().set_index("time")[history.plant.targets].ffill().stack()
    for name, model in (("old", old), ("retrained", new)):
        rows = model.backtest(history, cut, "held").dropna(subset="actual")
        start = last.reindex(pd.MultiIndex.from_frame(rows[["origin", "sensor"]])).to_numpy()
        errors = [abs(each - rows["actual"]).groupby(rows["sensor"]).sum() for each in (rows["forecast"], start)]
        print(f"Relative MAE, {name}:", (errors[0] / errors[1]).round(3).to_dict())


PARTS = {"chains": chains, "steady": steady, "furnace": furnace}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="ridge")
    parser.add_argument("--no-online", action="store_true", help="on the furnace")
    arguments = parser.parse_args()
    logging.getLogger("stgraph").setLevel("ERROR")
    for part in arguments.only.split(","):
        PARTS[part](arguments)
