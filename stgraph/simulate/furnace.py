"""A blast furnace: burden, blast and coal in; top gas, wall heat and hot metal out."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field

from stgraph.plant.plant import Link
from stgraph.simulate.balances import Blast, Smelt
from stgraph.simulate.base import START, Control, Scale, Settings, Simulator, Values
from stgraph.simulate.disturbances import Drift, FaultKind
from stgraph.simulate.instruments import Gauge, bank
from stgraph.simulate.lags import Delay, follow
from stgraph.simulate.tapping import HOLES, CastHouse

TARGET = 1505.0  # °C
USUAL = Smelt(coke=330.0, coal=170.0, direct=110.0, blast=Blast(6000.0, 0.25, 1200.0, 20.0))
WALL_LOSS = 15.0  # MW below the shaft
HEAT_PER_DEGREE = 3.9  # MJ/t: 1.4 warm the metal and slag, and 2.5 reduce more silicon

# Steps of ten minutes before each cause begins to reach the tap hole, and the hearth's time constant after that.
BLAST, COAL, SHAFT, BURDEN, HEARTH = 6, 12, 15, 36, 9

REGIMES = ("stable", "transitional", "unstable")
UNREST = (0.4, 1.0, 2.0)  # how hard the gas flow and the wall's scabs are stirred in each
HOURS_IN = (48.0, 10.0, 10.0)


@dataclass(frozen=True)
class FurnaceSettings(Settings):
    instruments: Literal["basic", "full"] = "basic"
    activity: Scale = 1.0  # how often the production plan changes
    reaction: Annotated[float, Field(ge=0, le=2)] = 1.0  # how hard the operator answers a hot or cold reading


class BlastFurnace(Simulator[FurnaceSettings]):
    step = timedelta(minutes=10)
    SETTINGS = FurnaceSettings
    WARM_UP = 288
    CONTROLS: ClassVar = {
        "coal_rate": Control(USUAL.coal, 100, 240),  # kg/t
        "coke_rate": Control(USUAL.coke, 290, 400),  # kg/t
        "blast_flow": Control(USUAL.blast.flow, 4500, 7000),  # Nm³/min
        "oxygen": Control(4.0, 0, 8),  # % added to the blast
        "blast_temp_set": Control(USUAL.blast.temperature, 1050, 1280),  # °C
        "steam": Control(8.0, 0, 30),  # g/Nm³
    }
    DRIFTS: ClassVar = {
        "coke_moisture": Drift(0.8, 1440),  # %
        "ore_iron": Drift(0.35, 2160),  # %
        "reducibility": Drift(1.4, 900),  # kg/t of direct reduction
        "channelling": Drift(0.9, 180),  # the same, times the unrest
        "scabs": Drift(0.15, 360),  # share of the wall loss, times the unrest
        "wall": Drift(0.1, 2880),
        "coal_feeder": Drift(0.006, 60),
        "coal_quality": Drift(0.008, 1440),
        "air_humidity": Drift(2.5, 720),  # g/Nm³
        "stoves": Drift(5.0, 90),  # °C
        "water_leak": Drift(0.0, 1),  # kg/t
        "drainage": Drift(2.0, 120),  # °C, from the hearth's level and the state of the tap hole
        "slag": Drift(0.03, 600),  # % of silicon
        "packing": Drift(0.015, 60),
    }
    FAULTS: ClassVar = {
        "wet_coke": FaultKind("coke_moisture", 4.0, "coke_moisture"),
        "blocked_lances": FaultKind("coal_feeder", -0.12, "coal_flow"),
        "cold_stove": FaultKind("stoves", -70.0, "blast_temp"),
        "water_leak": FaultKind("water_leak", 12.0, "top_h2"),
        "scab_loss": FaultKind("wall", 0.9, "heat_load"),
        "poor_reduction": FaultKind("reducibility", 7.0, "top_co2"),
    }
    SCENARIOS: ClassVar = {"disturbance": (0.5, 1.5), "activity": (0.5, 3.0), "reaction": (0.4, 1.4)}

    def gauges(self) -> list[Gauge]:
        analyser = Drift(0.05, 2880)
        gauges = [
            Gauge("coke_moisture", 0.3),
            Gauge("ore_iron", 0.1, every=24),
            Gauge("coal_flow", 0.3),
            Gauge("blast_temp", 2.0),
            Gauge("blast_humidity", 0.4),
            Gauge("blast_pressure", 0.01),
            Gauge("flame_temp", 4.0),
            Gauge("production", 4.0),
            Gauge("heat_load", 0.6),
            Gauge("stave_temp", 1.5, local=Drift(3, 720)),
            Gauge("top_temp", 4.0, local=Drift(4, 60)),
            Gauge("top_co", 0.08, local=analyser),
            Gauge("top_co2", 0.08, local=analyser),
            Gauge("top_h2", 0.04),
            Gauge("hearth_temp", 0.5, local=Drift(3, 2880)),
            Gauge("silicon", 0.025, every=12),
            *map(Gauge, HOLES),
        ]
        if self.settings.instruments == "basic":
            return gauges
        return [
            *gauges,
            *bank("tuyere{}_flow", 40, Gauge("blast_flow", 1.0, gain=1 / 40, local=Drift(3, 240))),
            *bank("tuyere{}_coal", 40, Gauge("coal_flow", 0.03, gain=1 / 40, local=Drift(0.06, 240))),
            *bank("tuyere{}_water", 40, Gauge("flame_temp", 0.1, gain=0.003, local=Drift(0.4, 720))),
            *bank("stave{}_temp", 192, Gauge("stave_temp", 2.0, local=Drift(15, 480)), 0.3),
            *bank("plate{}_load", 48, Gauge("heat_load", 0.03, gain=1 / 48, local=Drift(0.1, 480)), 0.3),
            *bank("hearth{}_temp", 144, Gauge("hearth_temp", 0.5, local=Drift(8, 4320)), 0.4),
            *bank("stack{}_pressure", 24, Gauge("blast_pressure", 0.01, gain=0.8, local=Drift(0.02, 120)), 0.15),
            *bank("probe{}_temp", 25, Gauge("top_temp", 6.0, gain=1.5, local=Drift(20, 180)), 0.5),
        ]

    def start(self) -> None:
        self.burden, self.coal = Delay(BURDEN, USUAL.coke), Delay(COAL, USUAL.coal)
        self.shaft, self.blast = Delay(SHAFT, USUAL.direct), Delay(BLAST, (USUAL.blast, WALL_LOSS, 0.0))
        self.metal, self.lining, self.silicon, self.staves = TARGET, TARGET, 0.45, 150.0
        self.regime, self.unrest = 0, UNREST[0]
        self.regimes = [(self.row, self.regime)]
        self.cast_house = CastHouse(TARGET, self.luck.spawn(1)[0])
        self.next_move = self.row

    def physics(self, controls: Values, drifts: Values) -> Values:
        self._change_regime()
        humidity = controls["steam"] + 12 + drifts["air_humidity"]
        temperature = controls["blast_temp_set"] + drifts["stoves"]
        blast = Blast(controls["blast_flow"], 0.21 + controls["oxygen"] / 100, temperature, humidity)
        # Coke is weighed wet, and richer ore spreads it over more iron.
        coke = self.burden(controls["coke_rate"] * (1 - drifts["coke_moisture"] / 100) / (1 + drifts["ore_iron"] / 58))
        injected = controls["coal_rate"] * (1 + drifts["coal_feeder"])
        coal = injected * (1 + drifts["coal_quality"])
        haste = 0.002 * (blast.flow - USUAL.blast.flow)  # ore that sinks faster has less time in the gas
        direct = USUAL.direct + haste + drifts["reducibility"] + self.unrest * drifts["channelling"]
        wall_loss = WALL_LOSS * np.exp(drifts["wall"] + self.unrest * drifts["scabs"])

        # The metal that is tapped now was made under earlier conditions, each of its own age.
        made_by, lost, leaked = self.blast((blast, wall_loss, drifts["water_leak"]))
        made = Smelt(coke, self.coal(coal), self.shaft(direct), made_by)
        surplus = made.spare_heat(lost) - 9.8 * leaked - USUAL.spare_heat(WALL_LOSS)
        self.metal = follow(self.metal, TARGET + surplus / HEAT_PER_DEGREE, HEARTH)
        tapped = self.metal + drifts["drainage"]

        now = Smelt(coke, coal, direct, blast)
        gas, monoxide, dioxide, hydrogen = now.top_gas(drifts["water_leak"])
        flame = 1489 + 0.82 * temperature - 5.7 * humidity + 53 * controls["oxygen"] - 2 * injected
        resistance = (USUAL.coke / coke) ** 1.5 * (1 + self.unrest * drifts["packing"] + 0.001 * (coal - USUAL.coal))
        self.silicon = follow(self.silicon, 0.45 * np.exp((self.metal - TARGET) / 60 + (flame - 2230) / 1500), 6)
        self.lining, self.staves = follow(self.lining, self.metal, 48), follow(self.staves, 50 + wall_loss / 0.15, 3)
        return {
            "coke_moisture": 4 + drifts["coke_moisture"],
            "ore_iron": 58 + drifts["ore_iron"],
            "coal_flow": injected * now.production / 1000,
            "blast_temp": temperature,
            "blast_humidity": humidity,
            "blast_pressure": 2.4 + 1.6 * resistance * (blast.flow / USUAL.blast.flow) ** 1.7,
            "flame_temp": flame,
            "production": now.production,
            "heat_load": 2 * wall_loss,
            "stave_temp": self.staves,
            "top_temp": 135 + 0.25 * (gas - 1500) - 4 * drifts["coke_moisture"] + 5 * (direct - USUAL.direct),
            "top_gas": gas,
            "top_co": monoxide,
            "top_co2": dioxide,
            "top_h2": hydrogen,
            "hearth_temp": 320 + 0.2 * (self.lining - TARGET),
            "silicon": self.silicon * (1 + drifts["slag"] / 0.45),
            "hot_metal_temp": tapped,
            "regime": self.regime,
        } | self.cast_house.read(tapped, self.row, self.instruments.local.scale)

    def _change_regime(self) -> None:
        """A Markov chain that passes through `transitional` on its way between the other two."""
        leaves, worsens = self.luck.random(2)
        if self.weather.scale and leaves < self.minutes / 60 / HOURS_IN[self.regime]:
            self.regime = 1 if self.regime != 1 else 2 if worsens < 0.5 else 0
            self.regimes.append((self.row, self.regime))
        self.unrest = follow(self.unrest, UNREST[self.regime], 6)

    def schedule(self) -> Values:
        """The production plan's changes for the next row: everything but the coal. It ignores how the furnace runs."""
        if self.row % 6:
            return {}
        rng = np.random.default_rng([self.settings.seed, self.row + self.WARM_UP + 6])
        spreads = {"coke_rate": 5, "blast_flow": 150, "oxygen": 0.4, "blast_temp_set": 12, "steam": 2}
        return {
            name: round(self.CONTROLS[name].usual + spread * size, 1)
            for (name, spread), news, size in zip(spreads.items(), rng.random(5), rng.normal(size=5), strict=True)
            if news < self.settings.activity / 48
        }

    def operator(self) -> Values:
        """Follows the plan, and answers a cold or hot reading with coal, often before the last move has acted."""
        changes = self.schedule()
        if self.row % 6:
            return changes
        patience, temper = self.whim.random(2)
        coal = self.controls["coal_rate"] - 1.2 * (changes.get("coke_rate", now := self.controls["coke_rate"]) - now)
        cold = TARGET - self.cast_house.latest
        if abs(cold) > 8 and self.row >= self.next_move:
            coal += self.settings.reaction * (0.2 + 0.25 * temper) * min(max(cold, -30), 30)
            self.next_move = self.row + 6 * (2 + int(3 * patience))
        return changes | {"coal_rate": round(coal)}

    def rollout(self, plans: Mapping[str, ArrayLike], state: str = "hot_metal_temp") -> np.ndarray:
        """What the true model expects of many plans at once. Plans and result have the shape (plan, row)."""
        twin: Any = self.ideal()
        limited = (np.clip(plan, *self.control(name)[1:]) for name, plan in plans.items())
        rows = np.stack(np.broadcast_arrays(*map(np.atleast_2d, limited))).transpose(2, 0, 1)
        result = np.empty((rows.shape[2], len(rows)))
        for row, setpoints in enumerate(rows):
            twin.controls.update(zip(plans, setpoints, strict=True))
            result[:, row] = twin._move()[state]
        return result

    def causes(self) -> list[Link]:
        step = self.step.total_seconds()
        up, down = "positive", "negative"
        on_metal = {
            "coal_flow": (COAL, up),
            "coke_rate": (BURDEN, up),
            "coke_moisture": (BURDEN, down),
            "ore_iron": (BURDEN, down),
            "top_co2": (SHAFT, up),
            "blast_temp": (BLAST, up),
            "blast_humidity": (BLAST, down),
            "oxygen": (BLAST, None),
            "blast_flow": (BLAST, None),
            "heat_load": (BLAST, down),
        }
        at_once = {
            "coal_rate": {"coal_flow": up},
            "coal_flow": {"flame_temp": down, "top_h2": up, "top_co": up, "top_co2": down, "top_temp": up}
            | {"production": down, "blast_pressure": up},
            "blast_flow": {"production": up, "blast_pressure": up, "coal_flow": up, "top_co2": down},
            "oxygen": {"production": up, "flame_temp": up, "top_temp": down, "top_co": up, "top_co2": up},
            "blast_temp_set": {"blast_temp": up},
            "blast_temp": {"flame_temp": up},
            "steam": {"blast_humidity": up},
            "blast_humidity": {"flame_temp": down, "top_h2": up, "production": up},
            "coke_moisture": {"top_temp": down},
            "heat_load": {"stave_temp": up},
            "flame_temp": {"silicon": up},
            "hot_metal_temp": {"silicon": up, "hearth_temp": up},
        }
        sunk = {"production": down, "blast_pressure": down, "top_co": up, "top_co2": down, "top_temp": up}
        return [
            *(Link(cause, "hot_metal_temp", steps * step, sign) for cause, (steps, sign) in on_metal.items()),
            *(Link(cause, tag, 0, sign) for cause, effects in at_once.items() for tag, sign in effects.items()),
            *(Link("coke_rate", tag, BURDEN * step, sign) for tag, sign in sunk.items()),
        ]

    def sensors(self) -> list[str]:
        return [*super().sensors(), "hot_metal_temp"]

    def answers(self) -> dict[str, pd.DataFrame]:
        origin = START + self.idle * self.step
        stops = [*(row for row, _ in self.regimes[1:]), self.row + 1]
        spells = [
            (origin + max(start, 0) * self.step, origin + (stop - 1) * self.step, REGIMES[regime])
            for (start, regime), stop in zip(self.regimes, stops, strict=True)
            if stop > 0
        ]
        return super().answers() | {"regimes": pd.DataFrame(spells, columns=["start", "end", "label"])}
