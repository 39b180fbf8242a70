"""Controllers of the coal rate in closed loop on the blast-furnace simulator.

    python -m benchmarks.closed_loop [--days 14] [--model FOLDER]
    python -m benchmarks.closed_loop --tune

The model learns from the built-in history alone, which the operator steered. Every controller takes over the same
furnaces after three days under the operator, moves the coal once an hour, and leaves the rest to the production plan,
whose changes it learns as they are made.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

import stgraph
from stgraph.control import CAUTION
from stgraph.control.adviser import Adviser
from stgraph.control.gains import GainMatrix
from stgraph.control.mpc import Zones
from stgraph.control.planner import Planner
from stgraph.identification.response import IDENTIFIED, Response
from stgraph.simulate.furnace import TARGET, BlastFurnace

PLANT, SENSOR, COAL = "blast-furnace", "hot_metal_temp", "coal_rate"
BAND = 7.6
GOAL = {SENSOR: (TARGET - BAND, TARGET + BAND)}
SETPOINT = {SENSOR: (TARGET, TARGET)}  # as the PI controller has; within GOAL, advice moves nothing
TEST_SEEDS, TUNING_SEEDS = range(1000, 1010), range(100, 106)
HOUR = 6  # rows
LEAD_IN = 72  # hours under the operator, which are also what a model is shown


@dataclass
class Run:
    """One furnace, and its readings as a historian keeps them."""

    furnace: BlastFurnace
    rows: list = field(default_factory=list)

    def advance(self, changes: dict) -> float:
        self.furnace.advance(changes)
        self.rows.append(np.array(self.furnace.instruments.shown))
        return self.furnace.truth[SENSOR]


Controller = Callable[[list[Run]], list[float]]


def simulate(controller: Controller | None, seeds: range, days: int) -> tuple[np.ndarray, np.ndarray]:
    """The true temperature's deviations and the coal's hourly moves, by seed. No controller means the operator."""
    runs = [Run(stgraph.simulator(PLANT, seed=seed)) for seed in seeds]
    for run in runs:
        for _ in range(LEAD_IN * HOUR + 1):
            run.advance(run.furnace.operator())
    temperatures, coal = [], []
    for _ in range(24 * days):
        rates = controller(runs) if controller else [None] * len(runs)
        for _ in range(HOUR):
            temperatures.append(
                [
                    run.advance(run.furnace.operator() if rate is None else run.furnace.schedule() | {COAL: rate})
                    for run, rate in zip(runs, rates, strict=True)
                ]
            )
        coal.append([run.furnace.controls[COAL] for run in runs])
    return np.array(temperatures).T - TARGET, np.diff(coal, axis=0).T


class PI:
    """In velocity form, on the latest good reading. Like the operator, it makes up for planned coke with coal."""

    def __init__(self, gain: float = 0.55, hours: float = 7.5, coke_share: float = 1.6, coke_delay: int = 4) -> None:
        self.gain, self.hours, self.coke_share, self.coke_delay = gain, hours, coke_share, coke_delay
        self.limits = stgraph.load_plant(PLANT).sensors[COAL]
        self.errors: list[np.ndarray] = []
        self.coke: list[np.ndarray] = []

    def __call__(self, runs: list[Run]) -> list[float]:
        furnaces = [run.furnace for run in runs]
        self.errors.append(np.array([TARGET - furnace.cast_house.latest for furnace in furnaces]))
        self.coke.append(np.array([(furnace.controls | furnace.schedule())["coke_rate"] for furnace in furnaces]))
        before, error = self.errors[-2:][0], self.errors[-1]
        older, newer = (self.coke[max(len(self.coke) - self.coke_delay - n, 0)] for n in (2, 1))
        move = self.gain * (error - before + error / self.hours) - self.coke_share * (newer - older)
        move = move.clip(-self.limits.max_change, self.limits.max_change)
        return list(np.clip([furnace.controls[COAL] for furnace in furnaces] + move, *self.limits.range))


def advised(model: stgraph.TrainedModel, adviser: Adviser, runs: list[Run]) -> list[float]:
    """Reads every furnace's last days as one export, a month apart, just as `stgraph advise` would read each."""
    rows, furnace = LEAD_IN * HOUR, runs[0].furnace
    export = pd.DataFrame(np.concatenate([run.rows[-rows:] for run in runs]), columns=furnace.instruments.names)
    clock = pd.date_range(end=furnace.time, periods=rows, freq=furnace.step).to_numpy()
    export.insert(0, "time", (clock + np.arange(len(runs))[:, None] * np.timedelta64(30, "D")).ravel())
    recording = model.read(export)
    rates = []
    for run, start in zip(runs, np.unique(recording.run_start), strict=True):
        planned = [run.furnace.schedule().get(control, np.nan) for control in model.plant.controls]
        history = recording[start : recording.run_end[start] + 1]
        rates.append(adviser.advise(history, np.tile(planned, (model.plant.horizon, 1))).setpoints[COAL])
    return rates


def all_knowing(adviser: Adviser, runs: list[Run]) -> list[float]:
    """The adviser's optimiser, zones and limits, with the simulator's equations and hidden state for a forecast."""
    ours, rates = adviser.controller, []
    steps = 2 * ours.plant.horizon
    zones, free = Zones.of(ours.goals, ours.error[:steps]), np.array([[-np.inf], [np.inf]])
    for run in runs:
        present = np.array([run.furnace.controls[COAL]])
        trials = present + np.array([[0], [1]]).repeat(steps * HOUR, axis=1)
        plans = {name: [value] for name, value in run.furnace.schedule().items()} | {COAL: trials}
        held, moved = run.furnace.rollout(plans).reshape(2, steps, HOUR).mean(axis=-1)
        gain = moved[-1] - held[-1]
        gains = GainMatrix([[Response(COAL, SENSOR, IDENTIFIED, gain, gain, gain, dead_time=2)]], steps)
        vars(gains)["curves"] = (moved - held)[:, None, None]
        planner = Planner(ours.mvs, present, {}, gains, held[:, None], zones, free, ours.error[-1], steps // 2)
        steady = planner.towards_goals()
        offsets = planner.path(steady, planner.corridor(steady), ours.caution)
        rates.append(ours.mvs[0].limited(present[0], present + offsets[0])[0])
    return rates


def controllers(model: stgraph.TrainedModel) -> dict[str, Controller | None]:
    optimiser, policy, banded = (Adviser(model.forecaster, goal, COAL) for goal in (SETPOINT, SETPOINT, GOAL))
    policy.learn_policy(stgraph.read(PLANT))
    return {
        "operator": None,
        "PI": PI(),
        "linear policy": partial(advised, model, policy),
        "optimiser": partial(advised, model, optimiser),
        "optimiser, given the band": partial(advised, model, banded),
        "optimiser, true model": partial(all_knowing, banded),
    }


def candidates(model: stgraph.TrainedModel) -> dict[str, Controller | None]:
    grid = itertools.product((0.45, 0.55, 0.65), (6.0, 7.5, 10.0))
    found: dict[str, Controller | None] = {f"PI {gain} kg/t/°C, {hours} h": PI(gain, hours) for gain, hours in grid}
    for caution in (CAUTION / 3, CAUTION, CAUTION * 3):
        found[f"optimiser, caution {caution:.2g}"] = partial(
            advised, model, Adviser(model.forecaster, SETPOINT, COAL, caution)
        )
    return found


def score(deviations: np.ndarray, moves: np.ndarray) -> dict[str, float]:
    by_seed = np.sqrt(np.square(deviations).mean(axis=1))
    return {
        "rms": np.sqrt(np.square(deviations).mean()),
        "best seed": by_seed.min(),
        "worst seed": by_seed.max(),
        "% in band": 100 * (abs(deviations) <= BAND).mean(),
        "mean move": abs(moves).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a saved model; by default `auto` is trained")
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--tune", action="store_true", help="try other settings, on the tuning seeds")
    arguments = parser.parse_args()
    model = stgraph.load(arguments.model) if arguments.model else stgraph.train(PLANT)
    chosen, seeds = (candidates(model), TUNING_SEEDS) if arguments.tune else (controllers(model), TEST_SEEDS)
    scores = {name: score(*simulate(controller, seeds, arguments.days)) for name, controller in chosen.items()}
    print(pd.DataFrame(scores).T.round(2).to_string())


if __name__ == "__main__":
    main()
