"""Advice in closed loop on the three simulators, beside their operators and a PI controller.

    python -m benchmarks.closed_loop [PLANT ...] [--model FOLDER] [--only WORDS]
    python -m benchmarks.closed_loop --tune

The model learns from history that the operator steered. Every controller takes over the same plants from the
operator; `trials.py` says what it moves. Advice that is refused leaves the setting as it is.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd

import stgraph
from benchmarks.trials import TRIALS, Furnace, Trial
from stgraph.control import CAUTION
from stgraph.control.adviser import Adviser
from stgraph.control.gains import GainMatrix
from stgraph.control.mpc import Zones
from stgraph.control.planner import Planner
from stgraph.identification.response import IDENTIFIED, Response
from stgraph.simulate.base import Simulator

TEST_SEEDS, TUNING_SEEDS = range(1000, 1010), range(100, 106)
THRIFT = 16.0  # °C below the aim: the goal at which the cheapest coal leaves the furnace cold as often as the operator


@dataclass
class Run:
    """One plant, and its readings as a historian keeps them."""

    plant: Simulator
    rows: list = field(default_factory=list)
    refusals: int = 0

    def advance(self, changes: dict) -> None:
        self.plant.advance(changes)
        self.rows.append(np.array(self.plant.instruments.shown))


Controller = Callable[[list[Run]], list[float]]


def simulate(trial: Trial, controller: Controller | None, seeds: range, length: int | None = None) -> dict[str, float]:
    """Scores the true deviation from the aim in every row. No controller means the operator."""
    runs = [Run(stgraph.simulator(trial.plant, seed=seed)) for seed in seeds]
    for run in runs:
        for _ in range(trial.lead_in + 1):
            run.advance(trial.operator(run.plant))
    deviations, settings = [], []
    for _ in range((length or trial.length) // trial.period):
        if controller:
            for run, setting in zip(runs, controller(runs), strict=True):
                run.plant.controls[trial.control] = setting
        for _ in range(trial.period):
            for run in runs:
                run.advance((trial.others if controller else trial.operator)(run.plant))
            deviations.append([run.plant.truth[trial.sensor] - trial.aim(run.plant) for run in runs])
        settings.append([run.plant.controls[trial.control] for run in runs])
    by_seed = np.sqrt(np.square(deviations).mean(axis=0))
    return {
        "rms": np.sqrt(np.square(deviations).mean()),
        "best seed": by_seed.min(),
        "worst seed": by_seed.max(),
        "% in band": 100 * (np.abs(deviations) <= trial.band).mean(),
        "% below": 100 * np.less(deviations, -trial.band).mean(),
        "mean move": abs(np.diff(settings, axis=0)).mean(),
        "mean setting": np.mean(settings),
        "% refused": 100 * sum(run.refusals for run in runs) / np.size(settings),
    }


class PI:
    """In velocity form, on the latest good reading. Like the furnace's operator, it makes up for coke with coal."""

    def __init__(self, trial: Trial, gain: float | None = None, integral_time: float | None = None) -> None:
        self.trial, self.gain = trial, gain or trial.gains[1]
        self.integral_time = integral_time or trial.integral_times[1]
        self.limits = stgraph.load_plant(trial.plant).sensors[trial.control]
        self.coke_share, self.coke_delay = 1.6, 4
        self.errors: list[np.ndarray] = []
        self.coke: list[np.ndarray] = []

    def __call__(self, runs: list[Run]) -> list[float]:
        trial, plants = self.trial, [run.plant for run in runs]
        self.errors.append(np.array([trial.aim(plant) - trial.reading(plant) for plant in plants]))
        self.coke.append(np.array([(plant.controls | trial.planned(plant)).get("coke_rate", 0) for plant in plants]))
        before, error = self.errors[-2:][0], self.errors[-1]
        older, newer = (self.coke[max(len(self.coke) - self.coke_delay - n, 0)] for n in (2, 1))
        move = self.gain * (error - before + error / self.integral_time) - self.coke_share * (newer - older)
        most = self.limits.max_change * steps_in_period(trial, plants[0])
        present = np.array([plant.controls[trial.control] for plant in plants])
        return list(np.clip(present + move.clip(-most, most), *self.limits.range))


@cache
def model_step(plant: str) -> pd.Timedelta:
    return stgraph.load_plant(plant).step


def steps_in_period(trial: Trial, plant: Simulator) -> int:
    return round(trial.period * plant.step / model_step(trial.plant))


class Advised:
    """Follows the advice for a goal from `below` the aim to `above` it."""

    def __init__(
        self,
        trial: Trial,
        model: stgraph.TrainedModel,
        below: float = 0,
        above: float = 0,
        policy: bool = False,
        **options: object,
    ) -> None:
        self.trial, self.model = trial, model

        @cache
        def adviser(aim: float) -> Adviser:
            made = Adviser(model.forecaster, {trial.sensor: (aim - below, aim + above)}, trial.control, **options)
            if policy:
                made.learn_policy(stgraph.read(trial.plant))
            return made

        self.adviser = adviser

    def __call__(self, runs: list[Run]) -> list[float]:
        """Reads every plant's last rows as one export, a month apart, just as `stgraph advise` would read each."""
        trial, model, first = self.trial, self.model, runs[0].plant
        rows = np.concatenate([run.rows[-trial.lead_in :] for run in runs])
        export = pd.DataFrame(rows, columns=first.instruments.names)
        clock = pd.date_range(end=first.time, periods=trial.lead_in, freq=first.step).to_numpy()
        export.insert(0, "time", (clock + np.arange(len(runs))[:, None] * np.timedelta64(30, "D")).ravel())
        recording, settings = model.forecaster.validated(model.read(export)), []
        for run, start in zip(runs, np.unique(recording.run_start), strict=True):
            planned = trial.planned(run.plant)
            given = np.tile([planned.get(name, np.nan) for name in model.plant.controls], (model.plant.horizon, 1))
            adviser = self.adviser(trial.aim(run.plant))
            try:
                plan = adviser.advise(recording[start : recording.run_end[start] + 1], given).plan[trial.control]
                settings.append(plan.to_numpy()[: steps_in_period(trial, first)].mean())
            except stgraph.Refusal:
                run.refusals += 1
                settings.append(run.plant.controls[trial.control])
        return settings


def all_knowing(advised: Advised, runs: list[Run]) -> list[float]:
    """The adviser's optimiser, zones and limits, with the furnace's equations and hidden state for a forecast."""
    trial, rates = advised.trial, []
    ours = advised.adviser(trial.aim(runs[0].plant)).controller
    steps = 2 * ours.plant.horizon
    zones, free = Zones.of(ours.goals, ours.error[:steps]), np.array([[-np.inf], [np.inf]])
    for run in runs:
        present = np.array([run.plant.controls[trial.control]])
        trials = present + np.array([[0], [1]]).repeat(steps * trial.period, axis=1)
        plans = {name: [value] for name, value in run.plant.schedule().items()} | {trial.control: trials}
        held, moved = run.plant.rollout(plans).reshape(2, steps, -1).mean(axis=-1)
        gain = moved[-1] - held[-1]
        gains = GainMatrix([[Response(trial.control, trial.sensor, IDENTIFIED, gain, gain, gain, dead_time=2)]], steps)
        vars(gains)["curves"] = (moved - held)[:, None, None]
        planner = Planner(ours.mvs, present, {}, gains, held[:, None], zones, free, ours.error[-1], steps // 2)
        steady = planner.towards_goals()
        offsets = planner.path(steady, planner.corridor(steady), ours.caution)
        rates.append(ours.mvs[0].limited(present[0], present + offsets[0])[0])
    return rates


def controllers(trial: Trial, model: stgraph.TrainedModel) -> dict[str, Controller | None]:
    advised = partial(Advised, trial, model)
    found = {"operator": None, "PI": PI(trial), "optimiser": advised()}
    if isinstance(trial, Furnace):
        found |= {
            "linear policy": advised(policy=True),
            "given the band": advised(trial.band, trial.band),
            "true model": partial(all_knowing, advised()),
            "cheapest, as often cold": advised(THRIFT, np.inf, minimise="cost"),
        }
    return found


def candidates(trial: Trial, model: stgraph.TrainedModel) -> dict[str, Controller | None]:
    advised, found = partial(Advised, trial, model), {"operator": None}
    for gain, time in itertools.product(trial.gains, trial.integral_times):
        found[f"PI {gain}, {time}"] = PI(trial, gain, time)
    for caution in (CAUTION / 3, CAUTION, CAUTION * 3):
        found[f"optimiser, caution {caution:.2g}"] = advised(caution=caution)
    if isinstance(trial, Furnace):
        for below in (THRIFT - 1, THRIFT, THRIFT + 1):
            found[f"cheapest, from {below} below"] = advised(below, np.inf, minimise="cost")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plants", nargs="*", default=list(TRIALS), help=", ".join(TRIALS))
    parser.add_argument("--model", help="a saved model; by default one is trained")
    parser.add_argument("--only", default="", help="the controllers whose names hold these words")
    parser.add_argument("--tune", action="store_true", help="try other settings, on the tuning seeds")
    arguments = parser.parse_args()
    choose, seeds = (candidates, TUNING_SEEDS) if arguments.tune else (controllers, TEST_SEEDS)
    for trial in (TRIALS[plant] for plant in arguments.plants):
        saved = arguments.model
        model = stgraph.load(saved) if saved else stgraph.train(trial.plant, trial.history(), trial.model)
        chosen = choose(trial, model)
        scores = {name: simulate(trial, each, seeds) for name, each in chosen.items() if arguments.only in name}
        print(f"{trial.plant}: {trial.sensor} by {trial.control}")
        print(pd.DataFrame(scores).T.to_string(float_format="{:.4g}".format), flush=True)


if __name__ == "__main__":
    main()
