"""What the plant file may say about the data files."""

import codecs
import re
from datetime import timedelta, timezone, tzinfo
from fnmatch import fnmatch
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveInt,
    model_validator,
)

from stgraph.errors import nearest
from stgraph.plant.fields import (
    Duration,
    FieldError,
    Names,
    Span,
    YamlSection,
    as_list,
    format_duration,
    parse_duration,
)
from stgraph.plant.names import fold

DATE_ORDERS = ("day-first", "month-first", "year-first")
# What the training data showed is saved with a model, but two plants do not differ by it.
_LEARNED = PlainSerializer(lambda found, to: found if to.mode_is_json() else None)


def parse_zone(name: str) -> tzinfo:
    if fixed := re.fullmatch(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", name):
        return timezone(int(f"{fixed[1]}1") * timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0)))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; {nearest(name, sorted(available_timezones()))}") from None


def _zone(name: str) -> str:
    parse_zone(name)
    return name


def _dates(text: str) -> str:
    if text not in DATE_ORDERS and "%" not in text:
        raise ValueError(f"write {', '.join(DATE_ORDERS)} or a format such as '%d.%m.%Y %H:%M'")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; write one such as utf-8, cp1252 or gb18030") from None
    return codecs.lookup(name).name


def _parse_offset(text: Any) -> timedelta:
    if isinstance(text, timedelta):
        return text
    return parse_duration(str(text).lstrip("+-")) * (-1 if str(text).startswith("-") else 1)


def _format_offset(offset: timedelta) -> str:
    return "-" * (offset < timedelta(0)) + format_duration(abs(offset))


class Format(YamlSection):
    """How to read a table. Whatever is left out is found from the table itself."""

    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    sheet: Names = Field(default=[])
    table: PositiveInt | None = None  # among tables side by side
    header: NonNegativeInt | None = None  # the row that holds the names; 0 for none
    names: Names = Field(default=[])
    decimal: Literal[".", ","] | None = None

    tag: str | None = None
    value: str | None = None
    quality: str | None = None
    good: Names = Field(default=[])

    time: Names = Field(default=[], max_length=2)
    dates: Annotated[str, AfterValidator(_dates)] | None = None
    dates_in_training: Annotated[str | None, _LEARNED] = None
    good_in_training: Annotated[dict[str, list[str]] | None, _LEARNED] = None
    interval: Duration | None = None  # between rows without a clock, or the unit of a time that counts up
    zone: Annotated[str, AfterValidator(_zone)] | None = None
    offset: Annotated[timedelta, BeforeValidator(_parse_offset), PlainSerializer(_format_offset)] = timedelta(0)
    runs: str | None = None  # files, gaps, or the name of a column
    fleet: str | None = None  # files, folders, or the column that names alike machines; none for what they share

    @property
    def fleet_column(self) -> str | None:
        return None if self.fleet in ("files", "folders", "none") else self.fleet

    @property
    def run_column(self) -> str | None:
        return None if self.runs in ("files", "gaps") else self.runs


class SourceSettings(Format):
    files: Names = Field(min_length=1)

    def matches(self, path: PurePath) -> bool:
        """Whether a pattern fits the end of the path, or of a folder above it."""
        spelled = f"/{path.as_posix().lower()}/"
        return any(fnmatch(spelled, f"*/{name.lower().strip('/').replace('[', '[[]')}/*") for name in self.files)


class DataSettings(Format):
    max_gap: Span | None = None
    sources: Annotated[list[SourceSettings], BeforeValidator(as_list)] = Field(default=[])
    machines_in_training: Annotated[list[str] | None, _LEARNED] = None

    @property
    def is_fleet(self) -> bool:
        return self.fleet not in (None, "none")

    @model_validator(mode="after")
    def _one_fleet(self) -> Self:
        if not self.is_fleet and any(source.fleet not in (None, "none") for source in self.sources):
            raise FieldError("sources", "give `fleet` for all the data; a source can then name another column, or none")
        if self.fleet_column and fold(self.fleet_column) == fold(self.runs or ""):
            raise FieldError("runs", f"{self.runs!r} names the machines of the `fleet` already; leave out `runs`")
        return self

    def formats(self, path: PurePath) -> list[Format]:
        """The ways in which a file is read: once for each source that names it, laid over the common settings."""
        given = (
            {key: getattr(source, key) for key in source.model_fields_set - {"files"}}
            for source in self.sources
            if source.matches(path)
        )
        return [self.model_copy(update=changes) for changes in given] or [self]
