"""Time stgraph's networks beside their peers. docs/speed.md gives the method."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.cases import CASES, Side
from benchmarks.qdi import qdi

SIZES = (24, 183)
SIZED = {model: (case, {f"-{nodes}": nodes for nodes in SIZES}) for model, case in CASES.items()}
SIZED["qdi"] = (qdi, {"": 6})  # qubits
WARM_UP_STEPS = 2
MIN_ROUNDS = 5

Step = Callable[[], None]


def training_step(side: Side) -> Step:
    optimiser = torch.optim.AdamW(side.module.parameters(), lr=1e-4, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        side.forecast().abs().mean().backward()
        optimiser.step()

    return step


WORK = {"train": training_step}


@torch.no_grad()
def check_same_function(ours: Side, peer: Side) -> None:
    """By the mean difference, since rounding may break a near tie in a top k either way."""
    expected = peer.forecast()
    if not (ours.forecast() - expected).abs().mean() < 1e-4 * expected.abs().mean():
        raise SystemExit("our network and its peer compute different functions")


def median_seconds(steps: list[Step], seconds: float) -> list[float]:
    """The steps take turns, so that each meets the same machine."""
    for step in steps * WARM_UP_STEPS:
        step()
    times: list[list[float]] = [[] for _ in steps]
    end = time.perf_counter() + seconds
    while len(times[0]) < MIN_ROUNDS or time.perf_counter() < end:
        for step, taken in zip(steps, times, strict=True):
            started = time.perf_counter()
            step()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken) for taken in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print only each peer's time over ours")
    parser.add_argument("--only", default="", help="time only the cases whose name contains this")
    parser.add_argument("--seconds", type=float, default=5, help="how long to time each case")
    arguments = parser.parse_args()

    ratios = {}
    for model, (case, sizes) in SIZED.items():
        for work, prepare in WORK.items():
            for suffix, nodes in sizes.items():
                if arguments.only not in (name := f"{model}-{work}{suffix}"):
                    continue
                check_same_function(*case(nodes, dropout=0))
                ours, peer = median_seconds([prepare(side) for side in case(nodes)], arguments.seconds)
                ratios[name] = round(peer / ours, 2)
                if not arguments.json:
                    print(f"{name:<18} ours {ours * 1e3:7.1f} ms   peer {peer * 1e3:7.1f} ms   {peer / ours:4.1f}×")
    if arguments.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
