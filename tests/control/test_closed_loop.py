"""A short run of the closed-loop experiment, on seeds that its figures do not use."""

from functools import partial

import stgraph
from benchmarks.closed_loop import COAL, GOAL, PI, PLANT, advised, all_knowing, score, simulate


def test_advice_steers_the_furnace_better_than_its_operator_and_a_pi_controller():
    model = stgraph.train(PLANT, model="ridge")
    adviser = stgraph.Adviser(model.forecaster, GOAL, COAL)
    controllers = None, PI(), partial(advised, model, adviser), partial(all_knowing, adviser)
    operator, pi, ours, ideal = (score(*simulate(each, range(100, 102), days=3))["rms"] for each in controllers)
    assert ideal < ours < 0.75 * min(operator, pi)
