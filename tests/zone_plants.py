"""Made-up lines of zones. Each zone follows the one before it after a lag, and has disturbances of its own."""

from itertools import pairwise

import numpy as np
import pandas as pd

from stgraph.plant.description import PlantFile

LAYOUTS = {
    "even": "one temperature a zone, and equal lags",
    "uneven": "lags of 1 to 6 steps",
    "saturating": "what arrives passes through a tanh",
    "speed": "the lags follow a speed",
    "branches": "each zone feeds two",
    "heaters": "each zone has a heater",
    "stages": "a stage for each zone, with a heater, a temperature and a moisture",
    "unlike": "each zone has its own inertia, gain and sign",
}
WARM_UP = 200


def zone_plant(layout, seed=0, rows=1300, graph="true", zones=12, horizon=12):
    """A plant file and its history. Its graph is `true`, `reversed`, `shuffled` or `none`."""
    rng = np.random.default_rng(seed)
    lags = np.full(zones, 3) if layout == "even" else rng.integers(1, 7, zones)
    parents = (np.arange(zones) - 1) // (2 if layout == "branches" else 1)
    readings = _simulate(layout, rng, rows + WARM_UP, lags, parents)
    tags = {what: [f"z{zone:02}_{what}" for zone in range(zones)] for what in ("temp", "heater", "moisture")}
    stages, places, targets = {"line": tags["temp"]}, tags["temp"], tags["temp"][zones // 3 :]
    controls = {"speed": ["speed"], "heaters": tags["heater"], "stages": tags["heater"]}.get(layout, [])
    if layout == "stages":
        stages = {f"zone{zone}": [each[zone] for each in tags.values()] for zone in range(zones)}
        places, targets = list(stages), tags["temp"][zones // 2 :] + tags["moisture"][zones // 2 :]
    elif controls:
        stages["controls"] = controls
    if graph == "shuffled":
        places = rng.permutation(places).tolist()

    ends, edges = ("to", "from") if graph == "reversed" else ("from", "to"), []
    for zone in range(1, zones):
        timing = {"distance": f"{lags[zone]}m", "speed": "speed"} if layout == "speed" else {"lag": f"{lags[zone]}min"}
        edges.append({ends[0]: places[parents[zone]], ends[1]: places[zone]} | timing)
    if layout == "heaters":
        edges += [
            {"from": heater, "to": temp, "lag": "1min"} for heater, temp in zip(controls, tags["temp"], strict=True)
        ]
    content = {"name": "zones", "step": "1min", "window": 24, "horizon": horizon, "stages": stages, "targets": targets}
    content |= {"controls": controls, "edges": [] if graph == "none" else edges}
    content["sensors"] = {"speed": {"unit": "m/min"}} if layout == "speed" else {}

    columns = {name: readings[what][:, zone] for what, names in tags.items() for zone, name in enumerate(names)}
    history = pd.DataFrame(columns | {"speed": readings["speed"]})[[tag for each in stages.values() for tag in each]]
    times = pd.date_range("2024-01-01", periods=rows, freq="1min")
    return PlantFile.parse(content), history[WARM_UP:].reset_index(drop=True).assign(time=times)


def _simulate(layout, rng, rows, lags, parents):
    zones, noise = len(lags), rng.uniform(0.025, 0.15)
    inertia, gain = np.full(zones, rng.uniform(0.4, 0.8)), 0.95
    if layout == "unlike":
        inertia, gain = rng.uniform(0.1, 0.9, zones), rng.uniform(0.6, 1.2, zones) * rng.choice([-1, 1], zones)
    heater = np.stack([_steps(rng, rows, 0.06) for _ in range(zones)], axis=1)
    speed = (1 + 0.25 * (layout == "speed") * _steps(rng, rows, 0.02)).clip(0.5, 2)
    temp, moisture, upset, feed, travelled = np.zeros((rows, zones)), np.zeros((rows, zones)), 0, 0, speed.cumsum()
    for before, row in pairwise(range(30, rows)):
        earlier, part = np.divmod(np.interp(travelled[row] - lags, travelled, np.arange(rows)).clip(max=before), 1)
        earlier = earlier.astype(int)
        arriving = (1 - part) * temp[earlier, parents] + part * temp[earlier + 1, parents]
        arriving[0] = feed = 0.9 * feed + 0.6 * rng.normal()
        if layout == "saturating":
            arriving = 1.3 * np.tanh(1.2 * arriving)
        upset = 0.7 * upset + 0.2 * rng.normal(size=zones)
        drive = gain * arriving + upset + 0.5 * (layout in ("heaters", "stages")) * heater[before]
        temp[row] = inertia * temp[before] + (1 - inertia) * drive
        wet = moisture[earlier, parents]
        wet[0] = rng.normal()
        moisture[row] = 0.5 * moisture[before] + 0.45 * wet - 0.15 * temp[before] + 0.05 * rng.normal(size=zones)
    return {
        "temp": 100 + 10 * np.arange(zones) + 5 * (temp + noise * temp.std(axis=0) * rng.normal(size=temp.shape)),
        "moisture": 8 + moisture + 0.03 * rng.normal(size=temp.shape),
        "heater": 50 + 4 * heater,
        "speed": speed,
    }


def _steps(rng, rows, rate):
    return rng.normal(size=rows)[np.cumsum(rng.random(rows) < rate)]
