"""A soft limit for a network's inputs."""

from torch import Tensor


def softsign(values: Tensor) -> Tensor:
    """Nearly linear for usual values and bounded for wild ones, so that a new regime cannot derail the network."""
    return values / (1 + values.abs() / 4)
