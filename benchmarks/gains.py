"""How well gains are identified: on random loops beside SIPPY, on a real rig, and on the halves of a real furnace.

    python -m benchmarks.gains loops [--plants 60] [--first-seed 1000] [--sippy ARX ARMAX BJ]
    python -m benchmarks.gains real FOLDER

docs/validation.md gives the method. FOLDER holds `known-gains/`, `cases/furnace/` and `exports/`.
"""

import argparse
import contextlib
import io
import time
from pathlib import Path

import numpy as np
import pandas as pd

import stgraph
from benchmarks import peers
from stgraph.data.outages import without_outages
from stgraph.identification.identify import identify
from stgraph.identification.response import IDENTIFIED, NOT_IDENTIFIED
from tests.random_loops import REGIMES, RandomLoop, random_loop

SIPPY = "sippy-unipi==1.0.1"


def ours(loop: RandomLoop) -> dict:
    responses = identify(stgraph.read(loop.plant, loop.history)).responses
    return {
        (each.source, each.target): (each.gain, each.low, each.high) for each in responses if each.status == IDENTIFIED
    }


def sippy(loop: RandomLoop, method: str) -> dict:
    """On differences, as the loads drift. It is told the true dead times, and which targets integrate.

    It has no intervals and never refuses, so it is scored only where there is a gain.
    """
    library, found = peers.load(SIPPY, "sippy_unipi", with_dependencies=True), {}
    for target in loop.plant.targets:
        controls = [control for control in loop.plant.controls if loop.gains[control, target]]
        if not controls:
            continue
        table = loop.history[[target, *controls]].diff().iloc[1:]
        if loop.integrating and target == "y0":
            table = table.assign(y0=table["y0"].diff()).iloc[1:]
        spread, delays = table.std(), [[max(0, loop.dead_times[control, target] - 1) for control in controls]]
        two = [[2] * len(controls)]
        orders = {
            "ARX": [[12], [[12] * len(controls)], delays],
            "ARMAX": [[3], two, [3], delays],
            "BJ": [two, [2], [2], [2], delays],
        }
        if len(controls) == 1:  # it takes plain numbers then
            orders[method] = [int(np.ravel(each)[0]) for each in orders[method]]
        outputs, *inputs = (table / spread).to_numpy().T
        with contextlib.redirect_stdout(io.StringIO()):
            model = library.system_identification(
                outputs, np.array(inputs), method, **{f"{method}_orders": orders[method]}
            )
        for control, gain in zip(controls, np.ravel(model.G.dcgain()), strict=True):
            found[control, target] = gain * spread[target] / spread[control], np.nan, np.nan
    return found


def summary(pairs: pd.DataFrame) -> pd.Series:
    real, given = pairs[pairs.truth != 0], pairs.dropna(subset="gain")
    ratios = (real.gain / real.truth).dropna()
    covered = ((given.low <= given.truth) & (given.truth <= given.high))[given.low.notna()]
    return pd.Series(
        {
            "gains": len(real),
            "% identified": 100 * real.gain.notna().mean(),
            "wrong sign": (ratios < 0).sum(),
            "none in truth": (given.truth == 0).sum(),
            "% median error": 100 * (ratios - 1).abs().median(),
            "% covered": 100 * covered.mean(),
            "s a plant": pairs.groupby(["regime", "seed"]).seconds.first().mean(),
        }
    )


def loops(seeds: range, methods: list[str]) -> None:
    rows = []
    for regime in REGIMES:
        for seed in seeds:
            loop = random_loop(seed, regime)
            for method in ["stgraph", *methods]:
                started = time.process_time()
                found = ours(loop) if method == "stgraph" else sippy(loop, method)
                seconds = time.process_time() - started
                rows += [
                    (method, regime, seed, seconds, truth, *found.get(pair, [np.nan] * 3))
                    for pair, truth in loop.gains.items()
                ]
    pairs = pd.DataFrame(rows, columns=["method", "regime", "seed", "seconds", "truth", "gain", "low", "high"])
    for keys in (["method", "regime"], ["method"]):
        print(pairs.groupby(keys, sort=False)[list(pairs)].apply(summary).round(2).to_string())


def real(folder: Path) -> None:
    for name in ("step-tests", "setpoint-changes", "regulating"):
        rig = stgraph.read(folder / "known-gains/plant.yaml", folder / f"known-gains/{name}.csv")
        print(name, identify(rig).gains().round(3).to_string(index=False), sep="\n")
    furnace = without_outages(
        stgraph.read(folder / "cases/furnace/plant.yaml", folder / "exports/furnace-database.csv")
    )[0]
    halves = [identify(furnace[rows]).responses for rows in np.array_split(np.arange(len(furnace)), 2)]
    for first, second in zip(*halves, strict=True):
        if NOT_IDENTIFIED not in (first.status, second.status):
            each = (f"{half.gain:.3g} ({half.low:.3g} to {half.high:.3g})" for half in (first, second))
            print(first.source, first.target, *each, "agree" if first.overlaps(second) else "DISAGREE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["loops", "real"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--plants", type=int, default=60, help="in each of the five regimes")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--sippy", nargs="*", default=[], choices=["ARX", "ARMAX", "BJ"])
    arguments = parser.parse_args()
    if arguments.what == "real":
        real(arguments.folder)
    else:
        loops(range(arguments.first_seed, arguments.first_seed + arguments.plants), arguments.sippy)


if __name__ == "__main__":
    main()
