"""A short run of the closed-loop experiment, on seeds that its figures do not use."""

from functools import partial

import stgraph
from benchmarks.closed_loop import PI, Advised, all_knowing, simulate
from benchmarks.trials import Furnace


def test_advice_steers_the_furnace_better_than_its_operator_and_a_pi_controller():
    trial = Furnace()
    advised = Advised(trial, stgraph.train(trial.plant, model="ridge"), trial.band, trial.band)
    controllers = None, PI(trial), advised, partial(all_knowing, advised)
    operator, pi, ours, ideal = (simulate(trial, each, range(100, 102), 3 * 24 * 6)["rms"] for each in controllers)
    assert ideal < ours < 0.75 * min(operator, pi)
