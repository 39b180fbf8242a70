"""How the plant file says that a controller closes a loop."""

from typing import Self

from pydantic import model_validator

from stgraph.plant.fields import YamlSection


class Loop(YamlSection):
    """A controller moves `output` to hold `measured` at `setpoint`, which need not be logged."""

    measured: str
    output: str
    setpoint: str | None = None

    @model_validator(mode="after")
    def _different_sensors(self) -> Self:
        if self.measured == self.output or self.setpoint in (self.measured, self.output):
            raise ValueError("`measured`, `output` and `setpoint` are different sensors")
        return self
