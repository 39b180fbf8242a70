"""Points that cover a space of settings evenly."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc

from stgraph.errors import StgraphError, nearest

ENGINES = {"sobol": qmc.Sobol, "halton": qmc.Halton, "latin-hypercube": qmc.LatinHypercube}
SAMPLERS = (*ENGINES, "random")


def unit_points(sampler: str, count: int, dimensions: int, seed: int = 0) -> NDArray[np.float64]:
    """`count` points in the unit cube. Asking for more gives the same ones first, except with a Latin hypercube."""
    if sampler not in SAMPLERS:
        raise StgraphError(f"there is no sampler {sampler!r}; {nearest(sampler, SAMPLERS)}")
    rng = np.random.default_rng(seed)
    if sampler == "random":
        return rng.random((count, dimensions))
    with warnings.catch_warnings():
        # Any start of a Sobol sequence covers well, though a power of two covers best.
        warnings.filterwarnings("ignore", "The balance properties")
        return ENGINES[sampler](dimensions, rng=rng).random(count)
