"""Random plants with known gains: in open loop, under an operator or under PI control, and with unmeasured loads."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from stgraph.plant.description import PlantFile

EXCITED = ("open loop", "operator", "setpoints", "dither")
REGIMES = (*EXCITED, "regulating")
SHAPES = {"first order": 0.45, "second order": 0.3, "inverse": 0.15, "integrating": 0.1}


@dataclass
class Path:
    """In the simulation's own steps."""

    gain: float
    dead_time: int
    lag: float
    shape: str

    def filter(self):
        slow, fast = np.exp(-1 / self.lag), np.exp(-4 / self.lag)
        if self.shape == "first order":
            b, a = [1 - slow], [1, -slow]
        elif self.shape == "second order":
            middle = np.exp(-2 / self.lag)
            b, a = [(1 - slow) * (1 - middle)], np.poly([slow, middle])
        elif self.shape == "inverse":
            b = 1.8 * (1 - slow) * np.array([1, -fast]) - 0.8 * (1 - fast) * np.array([1, -slow])
            a = np.poly([slow, fast])
        else:
            b, a = [1 / self.lag], [1, -1]
        return self.gain * np.pad(b, (0, 2 - len(b))), np.pad(a, (0, 3 - len(a)))

    def __call__(self, signal):
        b, a = self.filter()
        return lfilter(np.pad(b, (self.dead_time, 0)), a, signal)


@dataclass
class RandomLoop:
    plant: object
    history: pd.DataFrame
    gains: dict  # (control, target): at steady state, or for each row if the target integrates
    dead_times: dict  # in whole rows
    integrating: bool
    description: str


def steps(rng, rows, every, size):
    return size * rng.normal(size=rows + 1)[np.cumsum(rng.random(rows) < 1 / every)]


def drifting(rng, rows, memory):
    """With a deviation of 1 over `memory` rows: a random walk, a slow wander, or a wander with jumps."""
    kind = rng.integers(3)
    wander = lfilter([1], [1, -1 if kind == 0 else -np.exp(-1 / memory)], rng.normal(size=rows)) / memory**0.5
    return wander if kind < 2 else 0.6 * wander + steps(rng, rows, 2 * memory, 0.6)


def random_loop(seed, regime, rows=2500):
    """`u0` acts on `y0`, and is steered by it. Other controls are set freely, and a second target shares the load.

    In four plants of ten, the loop runs five times a row and the historian keeps means.
    """
    rng = np.random.default_rng([seed, REGIMES.index(regime)])
    fine = 5 if rng.random() < 0.4 else 1
    length, controls, targets = rows * fine, rng.integers(1, 4), rng.integers(1, 3)

    def path(shape=None):
        shape = shape or rng.choice(list(SHAPES)[:3], p=np.array([*SHAPES.values()][:3]) / 0.9)
        gain, lag = rng.choice([-1, 1]) * np.exp(rng.uniform(-0.7, 0.7)), np.exp(rng.uniform(np.log(1.5), np.log(30)))
        return Path(gain, int(rng.integers(1, 8 * fine)), lag * fine, shape)

    main = path(rng.choice(list(SHAPES), p=list(SHAPES.values())))
    integrating = main.shape == "integrating"
    paths = {(u, y): path() for u in range(controls) for y in range(targets) if rng.random() < 0.65}
    paths = {pair: each for pair, each in paths.items() if pair[1] or not integrating} | {(0, 0): main}
    span = main.lag + main.dead_time
    settings = [steps(rng, length, fine * rng.uniform(30, 120), 1) for _ in range(controls)]
    load = np.exp(rng.uniform(np.log(0.3), np.log(3))) * drifting(rng, length, 200 * fine)
    felt = Path(1, 0, main.lag, "integrating" if integrating else "first order")(load)
    free = felt if integrating or rng.random() < 0.6 else load
    free = free + sum(each(settings[u]) for (u, y), each in paths.items() if u and not y)
    noise = np.exp(rng.uniform(np.log(0.03), np.log(0.4))) * fine**0.5 * rng.normal(size=(targets, length))
    setpoint = steps(rng, length, max(8 * span, 100 * fine), 1) * (regime == "setpoints")
    if regime != "open loop":
        settings[0] = steer(rng, regime, main, free + noise[0] - setpoint, fine)
    readings = [main(settings[0]) + free + noise[0]]
    if targets > 1:
        own = rng.uniform(-1, 1) * load + 0.4 * drifting(rng, length, 200 * fine)
        readings.append(own + noise[1] + sum(each(settings[u]) for (u, y), each in paths.items() if y))

    units = 10 ** rng.uniform(-1, 2, controls + targets)
    names = [f"u{n}" for n in range(controls)] + [f"y{n}" for n in range(targets)]
    columns = {name: unit * (50 + each) for name, unit, each in zip(names, units, settings + readings, strict=True)}
    file = {"name": "loop", "step": "1min", "window": 12, "horizon": 12}
    file |= {"controls": names[:controls], "targets": names[controls:]}
    logged = regime == "setpoints" and rng.random() < 0.5
    if logged:
        columns["setpoint"] = units[controls] * (50 + setpoint)
        file["loops"] = [{"measured": "y0", "output": "u0", "setpoint": "setpoint"}]
    history = pd.DataFrame({name: each.reshape(rows, fine).mean(axis=1) for name, each in columns.items()})
    file["stages"] = {"plant": list(columns)}
    history.insert(0, "time", pd.date_range("2024-01-01", periods=rows, freq="1min"))
    gains = {
        (names[u], names[controls + y]): (paths[u, y].gain if (u, y) in paths else 0) * units[controls + y] / units[u]
        for u in range(controls)
        for y in range(targets)
    }
    gains["u0", "y0"] *= fine / main.lag if integrating else 1
    told = f"{main.shape}, dead time {main.dead_time / fine:.1f}, lag {main.lag / fine:.1f}"
    told += ", fast" * (fine > 1) + ", logged" * logged
    dead_times = {(names[u], names[controls + y]): each.dead_time // fine for (u, y), each in paths.items()}
    return RandomLoop(PlantFile.parse(file), history, gains, dead_times, integrating, told)


def steer(rng, regime, path, offset, fine):
    """The settings of a controller that sees `path`'s output plus `offset`. It is tuned by Skogestad's rules."""
    (b0, b1), (_, a1, a2) = (each.tolist() for each in path.filter())
    delay = path.dead_time + path.lag * {"second order": 0.3, "inverse": 0.9}.get(path.shape, 0)
    pace = rng.uniform(1, 3) * max(delay, 0.15 * path.lag) + delay
    gain, reset = path.lag / path.gain / pace, 4 * pace if path.shape == "integrating" else min(path.lag, 4 * pace)
    late = int(rng.random() < 0.4)  # it acts on the reading before
    rows, span = len(offset), path.lag + delay
    looks = (rng.random(rows) < 1 / (rng.uniform(1, 2.5) * span + 3 * fine)).tolist()
    whims, band = (rng.uniform(0.3, 0.7) * rng.normal(size=rows)).tolist(), rng.uniform(0, 0.3)
    dither = (steps(rng, rows, fine * rng.choice([1, 10]), 0.4) * (regime == "dither")).tolist()
    settings, errors, offset = [0.0] * (rows + 1), [0.0] * (rows + 1), offset.tolist()
    output = before = total = 0.0
    for row in range(path.dead_time + 1, rows):
        moved = b0 * settings[row - path.dead_time] + b1 * settings[row - path.dead_time - 1]
        output, before = moved - a1 * output - a2 * before, output
        errors[row] = -output - offset[row]
        error = errors[row - late]
        if regime != "operator":
            total += error / reset
            settings[row] = gain * (error + total) + dither[row]
        elif not looks[row]:
            settings[row] = settings[row - 1]
        elif path.shape == "integrating":
            settings[row] = 0.25 * error / path.gain * path.lag / (span + 3 * fine) + whims[row]
        else:
            settings[row] = settings[row - 1] + 0.5 * error / path.gain * (abs(error) > band) + whims[row]
    return np.array(settings[:rows])
