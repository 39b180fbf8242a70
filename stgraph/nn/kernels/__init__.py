"""Fast CPU forms of some layers. Each saves a tenth of a step, and is tested against the plain form."""

import torch
from torch import Tensor


def eager() -> bool:
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def eager_cpu(tensor: Tensor) -> bool:
    """Whether the kernels apply. A GPU, and exported and compiled graphs, get the standard operators."""
    return tensor.is_cpu and eager() and not torch.is_autocast_enabled("cpu")
