"""The plant file as written, before its patterns are matched to columns."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PrivateAttr, model_validator

from stgraph.errors import StgraphError, some
from stgraph.plant.balance import Balance
from stgraph.plant.display import plant_html
from stgraph.plant.document import Document, Location
from stgraph.plant.edge import Edge
from stgraph.plant.fields import (
    Duration,
    FieldError,
    Names,
    PositiveSpan,
    Span,
    YamlSection,
    as_list,
    parse_duration,
    spelled,
)
from stgraph.plant.loop import Loop
from stgraph.plant.sensor import Sensor
from stgraph.plant.sources import DataSettings
from stgraph.plant.stoppage import Stoppage
from stgraph.settings import merge

StepLength = Annotated[
    timedelta | Literal["event"],
    BeforeValidator(lambda text: "event" if str(text).lower() == "event" else parse_duration(text)),
    PlainSerializer(spelled),
]


class PlantFile(YamlSection):
    name: str
    step: StepLength
    window: PositiveSpan
    horizon: Span
    stages: dict[str, Names] = Field(min_length=1)
    targets: Names = Field(min_length=1)
    controls: Names = Field(default=[])
    known: Names = Field(default=[])  # known over the horizon, but not ours to move
    broadcast: Names = Field(default=[])
    edges: Annotated[list[Edge], BeforeValidator(as_list)] = Field(default=[])
    sensors: dict[str, Sensor] = Field(default={})
    stopped: Annotated[list[Stoppage], BeforeValidator(as_list)] = Field(default=[])
    balances: Annotated[list[Balance], BeforeValidator(as_list)] = Field(default=[])
    loops: Annotated[list[Loop], BeforeValidator(as_list)] = Field(default=[])
    sigma: Duration | None = None
    data: DataSettings = Field(default={}, validate_default=True)
    _document: Document = PrivateAttr(default_factory=Document)

    @model_validator(mode="after")
    def _positive(self) -> Self:
        for key in ("step", "sigma"):
            if getattr(self, key) == timedelta(0):
                raise FieldError(key, "must be more than zero")
        return self

    @classmethod
    def parse(cls, content: Any, document: Document | None = None) -> Self:
        document = document or Document()
        if not isinstance(content, dict):
            raise document.error((), "a plant file is a mapping with name, step, window, horizon, stages and targets")
        plant = document.validate(cls, content)
        plant._document = document
        return plant

    def __repr__(self) -> str:
        return f"<PlantFile {self.name}: {some(self.stages)}>"

    def _repr_html_(self) -> str:
        content = self.content()
        return plant_html(content, content.get("edges", ()), len(self.edges))

    @property
    def dataset(self) -> str | None:
        """The entry of `datasets/` that supplies this plant's history, if it was loaded by a built-in name."""
        return self._document.dataset

    def content(self) -> dict[str, Any]:
        """Plain data that `parse` reads back."""
        return self.model_dump(mode="json", exclude_unset=True)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return self.parse(merge(self.content(), changes), self._document)

    def error(self, at: Location, message: str) -> StgraphError:
        return self._document.error(at, message)
