"""A blast furnace's carbon, oxygen and heat balances, for one tonne of hot metal. They take numbers or arrays."""

from typing import NamedTuple

COKE_CARBON, COAL_CARBON = 0.87, 0.78  # mass fractions
DISSOLVED = 45.0  # kg of carbon that leave in the metal
ORE_OXYGEN = 26.5  # kmol of oxygen atoms bound to iron
MOLAR = 22.4  # Nm³/kmol
RESERVE = 950.0  # °C at which gas and burden meet in the shaft; only heat above it counts for the hearth


class Blast(NamedTuple):
    flow: float  # Nm³/min
    oxygen: float  # volume fraction
    temperature: float  # °C
    humidity: float  # g/Nm³


class Smelt(NamedTuple):
    """`coke` and `coal` are in kg. `direct` is the kg of carbon spent on ore that the gas failed to reduce."""

    coke: float
    coal: float
    direct: float
    blast: Blast

    @property
    def burnt(self) -> float:
        """The kg of carbon that reach the tuyeres."""
        return COKE_CARBON * self.coke + COAL_CARBON * self.coal - DISSOLVED - self.direct

    @property
    def wind(self) -> float:
        """The Nm³ of blast whose oxygen and steam turn that carbon into CO."""
        return self.burnt / (self.blast.oxygen * 24 / MOLAR + self.blast.humidity / 1000 * 12 / 18)

    @property
    def production(self) -> float:
        """t/h: the burden sinks as fast as the blast burns its coke."""
        return 60 * self.blast.flow / self.wind

    def spare_heat(self, wall_loss: float) -> float:
        """The MJ left in the lower furnace for metal and slag. `wall_loss` is in MW."""
        sensible = 1.45e-3 * (self.blast.temperature - RESERVE) - 13.4e-3 * self.blast.humidity
        spent = 1.5 * self.coal + 13.0 * self.direct + 3600 * wall_loss / self.production
        return 9.8 * self.burnt + self.wind * sensible - spent

    def top_gas(self, leak: float) -> tuple[float, float, float, float]:
        """Nm³ of dry gas, and its % of CO, CO2 and H2. `leak` is the kg of cooling water that get in."""
        hydrogen = 0.02 * self.coal + (self.wind * self.blast.humidity / 1000 + leak) / 18
        reducing = 0.4 * hydrogen
        carbon = (self.burnt + self.direct) / 12
        dioxide = ORE_OXYGEN - self.direct / 12 - reducing
        total = carbon + hydrogen - reducing + self.wind * (1 - self.blast.oxygen) / MOLAR
        return (
            MOLAR * total,
            100 * (carbon - dioxide) / total,
            100 * dioxide / total,
            100 * (hydrogen - reducing) / total,
        )
