"""One loop on each simulator: the sensor to hold, the control that does it, and what the rest of the plant does."""

from typing import ClassVar

import numpy as np
import pandas as pd

import stgraph
from stgraph.simulate.base import Simulator, Values
from stgraph.simulate.extrusion import ExtrusionLine
from stgraph.simulate.furnace import TARGET, BlastFurnace
from stgraph.simulate.sinter import BURN_THROUGH, SinterStrand


class Trial:
    """Times are in the simulator's rows."""

    plant: ClassVar[str]
    sensor: ClassVar[str]
    control: ClassVar[str]
    band: ClassVar[float]
    model: ClassVar[str] = "ridge"  # a trial asks for thousands of forecasts
    period: ClassVar[int]  # from one move to the next
    lead_in: ClassVar[int]  # under the operator, which is also what a model is shown
    length: ClassVar[int]
    gains: ClassVar[tuple[float, ...]]  # of PI, to tune among; the middle ones are within 1% of the best
    integral_times: ClassVar[tuple[float, ...]]  # likewise, in periods

    def history(self) -> pd.DataFrame:
        """What the model learns from."""
        return stgraph.simulate(self.plant)

    def aim(self, plant: Simulator) -> float:
        raise NotImplementedError

    def reading(self, plant: Simulator) -> float:
        return plant.readings[self.sensor]

    def planned(self, plant: Simulator) -> Values:
        """The changes of other controls that are known a row ahead."""
        return {}

    def operator(self, plant: Simulator) -> Values:
        return plant.operator()

    def others(self, plant: Simulator) -> Values:
        """The next row's changes while a controller has the loop."""
        raise NotImplementedError


class Furnace(Trial):
    """The coal is moved once an hour. The rest follows the production plan, whose changes are known when made."""

    plant, sensor, control, band = "blast-furnace", "hot_metal_temp", "coal_rate", 7.6
    model = "auto"
    period, lead_in, length = 6, 72 * 6, 14 * 24 * 6
    gains, integral_times = (0.45, 0.55, 0.65), (6.0, 7.5, 10.0)

    def aim(self, plant: BlastFurnace) -> float:
        return TARGET

    def reading(self, plant: BlastFurnace) -> float:
        return plant.cast_house.latest

    def planned(self, plant: BlastFurnace) -> Values:
        return plant.schedule()

    others = planned


class Strand(Trial):
    """The speed is moved every five minutes. The operator keeps the other loops, and feeds to suit the speed."""

    plant, sensor, control, band = "sinter", "btp", "strand_speed", 1.0
    period, lead_in, length = 1, 72, 288
    gains, integral_times = (0.018, 0.025, 0.035), (4.0, 6.0, 9.0)

    def aim(self, plant: SinterStrand) -> float:
        return BURN_THROUGH

    def operator(self, plant: SinterStrand) -> Values:
        plant.aims["btp"] = BURN_THROUGH
        return plant.operator()

    def others(self, plant: SinterStrand) -> Values:
        plant.aims["btp"] = plant.readings["btp"]
        return {name: value for name, value in plant.operator().items() if name != self.control}


class Extruder(Trial):
    """The screw is trimmed every five seconds of a run. It keeps its ratio to the line's speed, as in the recipe."""

    plant, sensor, control, band = "extrusion", "diameter", "screw_speed", 0.02
    period, lead_in, length = 5, 200, 600
    gains, integral_times = (4.0, 6.0, 9.0), (0.35, 0.5, 0.7)

    def history(self) -> pd.DataFrame:
        """In the built-in one the screw hardly leaves that ratio, and advice is refused. So here it is stepped.

        The ramps at each end of a run are left out, as they would be from a step test.
        """
        rng, factor = np.random.default_rng(0), 1.0

        def step_test(plant: ExtrusionLine) -> Values:
            nonlocal factor
            factor = 1 + rng.uniform(-0.04, 0.04) if plant.row % 60 == 0 else factor
            changes = plant.operator()
            return changes | {self.control: factor * changes[self.control]}

        rows = stgraph.simulator(self.plant, overrides={"simulator.runs": 20}).history(controller=step_test)
        runs = rows.groupby("run")
        return rows[(runs.cumcount() >= 120) & (runs.cumcount(ascending=False) >= 60)]

    def aim(self, plant: ExtrusionLine) -> float:
        return plant.order.diameter

    def others(self, plant: ExtrusionLine) -> Values:
        changes, now = plant.operator(), plant.controls
        return changes | {self.control: now[self.control] * changes["line_speed_set"] / now["line_speed_set"]}


TRIALS = {trial.plant: trial for trial in (Furnace(), Strand(), Extruder())}
