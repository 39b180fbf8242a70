"""Keeping the memory of one batch for the next."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
KEEP_ALL = {M_TRIM_THRESHOLD: -1, M_MMAP_MAX: 0}
USUAL = {M_TRIM_THRESHOLD: 2**26, M_MMAP_THRESHOLD: 2**25, M_MMAP_MAX: 2**16}  # where glibc's own tuning ends up

_reusing = ContextVar("reusing", default=False)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands each step's tensors back to the system, and faulting them in again can take a third of the step."""
    if _reusing.get() or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, outermost = ctypes.CDLL(None), _reusing.set(True)
    for option, value in KEEP_ALL.items():
        libc.mallopt(option, value)
    try:
        yield
    finally:
        _reusing.reset(outermost)
        for option, value in USUAL.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)


def release_memory() -> None:
    """Hand back what `reusing_memory` has kept so far, before work of another kind."""
    if _reusing.get():
        ctypes.CDLL(None).malloc_trim(0)
