"""Time stgraph's networks beside their peers. docs/validation.md gives the method."""

import argparse
import json
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a file

from benchmarks.cases import CASES, Case, Side
from benchmarks.epoch import epochs
from benchmarks.measuring import Call, median_seconds, operations, peak_megabytes, product_rate
from stgraph.nn.kernels.product import repeating_shapes
from stgraph.progress import console
from stgraph.training.cuda_graph import CudaGraph, capturable

WORK = ("train", "infer1", "infer", "memory", "epoch")  # `infer` takes a whole batch
LESS_WORK = {"qdi": WORK[:3], "mpnn": WORK[:4]}


def training_step(side: Side, inputs: object, replayed: bool = False) -> Call:
    optimiser = torch.optim.AdamW(side.module.parameters(), lr=1e-4, fused=True)
    unused = next(side.module.parameters()).new_zeros(1)

    @repeating_shapes()  # as the trainer does it
    def differentiate(_: torch.Tensor) -> None:
        optimiser.zero_grad()
        side.forecast(inputs).abs().mean().backward()

    gradients = CudaGraph(differentiate, unused.device) if replayed else differentiate

    def step() -> None:
        gradients(unused)
        optimiser.step()

    return step


def inference(side: Side, inputs: object) -> Call:
    side.module.eval()
    return torch.no_grad()(lambda: side.forecast(inputs))


@torch.no_grad()
def check_same_function(case: Case, device: torch.device) -> None:
    """Against the peer on the CPU, by the mean difference: rounding may break a near tie in a top k either way."""
    inputs = case.inputs(case.batch)
    expected = case.peer.forecast(inputs)
    case.ours.module.to(device)
    if not (case.ours.forecast(inputs.to(device)).cpu() - expected).abs().mean() < 1e-4 * expected.abs().mean():
        raise SystemExit("our network and its peer compute different functions")


def compare(build: Callable[..., Case], size: int, work: str, options: argparse.Namespace) -> tuple[float, float, str]:
    """Our cost and the peer's, and their unit."""
    case = build(size, dropout=0) if work.startswith("infer") else build(size)
    for side in (sides := (case.ours, case.peer)):
        side.module.to(options.device)
    if work == "epoch":
        calls = epochs(case.ours.module, case.peer, {"precision": options.precision, "compile": options.compile})
        ours, peer = median_seconds(calls, options.seconds, warm_up=1, rounds=1)
        return ours, peer, "s"
    inputs = case.inputs(1 if work == "infer1" else case.batch).to(options.device)
    if work.startswith("infer"):
        calls = [inference(side, inputs) for side in sides]
    else:
        replayed = (
            work == "train" and options.device.type == "cuda" and capturable(case.ours.module)
        )  # as the trainer does it
        calls = [training_step(case.ours, inputs, replayed), training_step(case.peer, inputs)]
    if work == "memory":
        median_seconds(calls, 0, warm_up=0, rounds=1)  # so that neither is charged for loading code
        ours, peer = (peak_megabytes(call, options.device) for call in calls)
        return ours, peer, "MB"
    ours, peer = median_seconds(calls, options.seconds, warm_up=3, rounds=5)
    rate = operations(calls[0]) / ours / 1e9
    return 1e3 * ours, 1e3 * peer, f"ms  ours at {rate:3.0f} GFLOP/s" if rate else "ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print only each peer's cost over ours")
    parser.add_argument("--only", default="", help="run only the cases whose name contains this")
    parser.add_argument("--seconds", type=float, default=3, help="how long to time each case")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32", help="in our epochs")
    parser.add_argument("--compile", action="store_true", help="in our epochs")
    options, ratios = parser.parse_args(), {}
    console().quiet, report = True, sys.stderr if options.json else sys.stdout

    print(f"one large product: {product_rate(options.device) / 1e9:.0f} GFLOP/s", file=report)
    for model, (build, sizes) in CASES.items():
        checked = set()
        for (suffix, size), work in product(sizes.items(), LESS_WORK.get(model, WORK)):
            if options.only not in (name := f"{model}-{work}{suffix}"):
                continue
            if size not in checked:
                check_same_function(build(size, dropout=0), options.device)
                checked.add(size)
            ours, peer, unit = compare(build, size, work, options)
            ratios[name] = round(peer / ours, 2)
            print(f"{name:<24}{peer / ours:5.1f}×  ours {ours:8.2f}  peer {peer:8.2f} {unit}", file=report, flush=True)
    if options.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
