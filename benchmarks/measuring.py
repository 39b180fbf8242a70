"""Time, memory and arithmetic of a call."""

import ctypes
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from stgraph.nn.kernels.product import PREFER_ONEDNN, product, repeating_shapes

Call = Callable[[], object]


def seconds_of(call: Call) -> float:
    started = time.perf_counter()
    call()
    torch.get_device_module().synchronize()
    return time.perf_counter() - started


def median_seconds(calls: list[Call], seconds: float, warm_up: int, rounds: int) -> list[float]:
    """The calls take turns, so that each meets the same machine."""
    for call in calls * warm_up:
        seconds_of(call)
    times, end = [], time.perf_counter() + seconds
    while len(times) < rounds or time.perf_counter() < end:
        times.append([seconds_of(call) for call in calls])
    return [statistics.median(each) for each in zip(*times, strict=True)]


def peak_megabytes(call: Call, device: torch.device) -> float:
    """How far the process grows during the call (Linux), or a GPU's memory does."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return (torch.cuda.max_memory_allocated(device) - before) / 2**20
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = _peak_resident()
    call()
    return _peak_resident() - before


def _peak_resident() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def operations(call: Call) -> int:
    """In the call's matrix products, at two for each multiplication."""

    def in_place(_: torch.Size, left: torch.Size, right: torch.Size, **__: object) -> int:
        return 2 * math.prod(left) * right[-1]

    def linear(left: torch.Size, weight: torch.Size, *_: object, **__: object) -> int:
        return 2 * math.prod(left) * weight[0]

    counted = dict.fromkeys((torch.ops.aten.addmm_, torch.ops.aten.baddbmm_), in_place)
    if PREFER_ONEDNN:
        counted[torch.ops.mkldnn._linear_pointwise] = linear
    with FlopCounterMode(display=False, custom_mapping=counted) as counter:
        call()
    return counter.get_total_flops()


@repeating_shapes()
def product_rate(device: torch.device, size: int = 2048) -> float:
    """Operations a second on one large matrix product."""
    square = torch.randn(size, size, device=device)
    return 2 * size**3 / median_seconds([lambda: product(square, square)], 1, warm_up=1, rounds=3)[0]
