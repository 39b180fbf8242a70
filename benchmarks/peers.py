"""Other libraries to time against. They are installed into .peers/, where the product never looks."""

import importlib
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import torch

FOLDER = Path(__file__).parents[1] / ".peers"

# Imported by the peers but not called by the layers that are timed. torch_sparse and torch_scatter compile from source.
UNUSED = ("torch_sparse", "torch_scatter", "torch_scatter.utils", "dask", "dask.array")


class StandIn(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


def load(requirement: str, module: str, with_dependencies: bool = False) -> ModuleType:
    """Import `module` from a pinned package, which is installed on first use."""
    folder = FOLDER / requirement
    if not folder.is_dir():
        install = ["install", "--quiet", *["--no-deps"] * (not with_dependencies), "--target", str(folder), requirement]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True, stdout=sys.stderr)
    sys.path.append(str(folder))
    importlib.import_module("torch_geometric.nn")  # first, or it would take the stand-ins for the real packages
    for name in UNUSED:
        sys.modules.setdefault(name, StandIn(name))
    script = torch.jit.script

    def script_unless_sparse(function: Callable) -> Callable:
        return function if "sparse" in function.__name__ else script(function)

    with patch("torch.jit.script", script_unless_sparse):
        return importlib.import_module(module)
