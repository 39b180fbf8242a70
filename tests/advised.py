"""Models of the tank to ask for advice, and what the true tank would do with it."""

from dataclasses import replace
from functools import cache

import numpy as np

import stgraph
from tests.plants import QUICK, tank, tank_history
from tests.steered import true_level

HISTORY = tank_history()
STEADY = HISTORY[:80].assign(valve=50.0, level=100.0)
TWO_VALVES = {"stages": {"feed": ["valve", "bypass", "inlet_temp"]}, "controls": ["valve", "bypass"]}


def trained(history=HISTORY, name="ridge", **changes):
    return stgraph.train(tank(**changes), history, name, overrides=QUICK)


@cache
def plain():
    return trained()


@cache
def limited():
    return trained(sensors={"valve": {"range": [45, 56], "max_change": 1.5}})


def with_bypass():
    other = tank_history(seed=1)
    return HISTORY.assign(bypass=other["valve"], level=HISTORY["level"] + other["level"] - 100)


@cache
def two_valves():
    return trained(with_bypass(), **TWO_VALVES, sensors={"valve": {"cost": 3}, "bypass": {"cost": 1}})


def with_gain(model, control, target, **changes):
    process = model.forecaster.process_model
    responses = [
        replace(each, **changes) if each is process.response(control, target) else each for each in process.responses
    ]
    return stgraph.TrainedModel(replace(model.forecaster, process_model=replace(process, responses=responses)))


def outcome(history, advice):
    return true_level(history, np.pad(advice.plan["valve"], (0, 30), "edge"))
