"""`auto` on the tank, with its quick members alone, for tests of what is learned online."""

from functools import cache

import stgraph
from tests.plants import QUICK, tank, tank_history

TRAINING_ROWS = 600


@cache
def learning_model():
    return stgraph.train(tank(), tank_history(TRAINING_ROWS), overrides=QUICK | {"lightgbm.trees": 30})


def drifted(rows=1100):
    """After the training rows, the level answers the valve half as much again, and the outlet runs warmer."""
    later = tank_history(4000, seed=2)[TRAINING_ROWS:rows]
    later = later.assign(level=100 + 1.5 * (later.level - 100), outlet_temp=later.outlet_temp + 1.5)
    return later.combine_first(tank_history(TRAINING_ROWS))[later.columns]
