"""The balances that the plant file declares."""

import numpy as np

from stgraph.arrays import Table
from stgraph.plant.plant import Plant


class Balances:
    """Everything here is in plant units."""

    def __init__(self, plant: Plant) -> None:
        self.sides = np.zeros((len(plant.balances), len(plant.sensors)))
        for sides, balance in zip(self.sides, plant.balances, strict=True):
            sides[plant.indices(balance.inflow)], sides[plant.indices(balance.outflow)] = 1, -1
        self.imbalance = [balance.tolerance for balance in plant.balances]
        self.start_run()

    def start_run(self) -> None:
        self.faulty = np.full(len(self.sides), -1)

    def close(self, readings: Table, errors: Table) -> Table:
        """The value that closes a balance for its one missing member; NaN for every other sensor.

        A broken balance is assumed to have one gross error, in the member whose prediction error best explains the gap.
        """
        closing = np.full(len(readings), np.nan)
        for place, sides in enumerate(self.sides):
            members = np.flatnonzero(sides)
            flows = sides[members] * readings[members]
            absent, gap = members[np.isnan(flows)], np.nansum(flows)
            if len(absent) == 1:
                closing[absent], self.faulty[place] = -gap * sides[absent], absent[0]
            elif len(absent) or abs(gap) <= self.imbalance[place]:
                self.faulty[place] = -1
            else:
                if self.faulty[place] < 0:
                    self.faulty[place] = members[(errors[members] * sides[members] * np.sign(gap)).argmax()]
                faulty = self.faulty[place]
                closing[faulty] = readings[faulty] - gap * sides[faulty]
        return closing
