"""Transfer functions, against SciPy's continuous ones and plain loops."""

import numpy as np
import pytest
from scipy import signal

from stgraph.identification.noise_model import AutoregressiveBasis
from stgraph.identification.transfer_function import TransferFunction


@pytest.mark.parametrize("inertia", [0, 0.1, 0.25, 2])
def test_a_step_response_is_the_continuous_one_sampled(inertia):
    ours = TransferFunction(gain=-3, dead_time=4, time_constant=20, inertia=inertia).step_response(200)
    # A second lag that is sampled on its own leads by half a step.
    times = np.arange(0, 200, 0.5)
    _, theirs = signal.step(([-3], np.trim_zeros([inertia * 400, 20, 1], "f")), T=times)
    assert not ours[:4].any()
    assert ours[4:190] == pytest.approx(theirs[2 + bool(inertia) :: 2][:186], abs=0.01)


def test_a_part_of_a_step_of_dead_time_splits_a_move_between_two_rows():
    assert TransferFunction(2, 1.25, 0.01).step_response(4) == pytest.approx([0, 1.5, 2, 2])
    assert TransferFunction(2, 0.25, 0.01).feedthrough == pytest.approx(1.5)
    assert TransferFunction(2, 1, 0.01, integrating=True).step_response(4) == pytest.approx([0, 2, 4, 6])


@pytest.mark.parametrize("seed", range(3))
def test_nothing_carries_over_from_one_run_to_the_next(seed):
    rng = np.random.default_rng(seed)
    runs, dynamics = [rng.normal(size=rows) for rows in rng.integers(1, 40, 6)], TransferFunction(1, 2.5, 7, 0.6)
    position = np.concatenate([np.arange(len(run)) for run in runs])
    together = dynamics.delayed(dynamics.lagged(np.concatenate(runs), position), position)
    impulse = np.diff(dynamics.step_response(40), prepend=0)
    assert together == pytest.approx(np.concatenate([np.convolve(run, impulse)[: len(run)] for run in runs]))


def test_the_noise_model_reads_only_the_past():
    basis, changes = AutoregressiveBasis(500), np.random.default_rng(0).normal(size=500)
    assert not basis.kernels[:, 0].any()
    assert basis.past(changes) == pytest.approx(np.array([np.convolve(changes, each)[:500] for each in basis.kernels]))
