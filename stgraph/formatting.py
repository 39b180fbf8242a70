"""Numbers and lengths of time as people read them. `report/static/format.js` writes the same in a browser."""

import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TypeVar

MISSING = "–"
UNITS = [(86400, "d"), (3600, "h"), (60, "min"), (1, "s")]
MONTH = 2_629_746  # seconds: the mean, which stands for calendar months

Item = TypeVar("Item")


def number(value: float | None, digits: int = 5, signed: bool = False) -> str:
    """At most `digits` significant figures, but every whole digit: 335370, 1533.2, 0.00012.

    Digits are not grouped, since many plants write a comma for the decimal point. Only what no instrument reads, such
    as 2.4e+30, has an exponent.
    """
    if value is None or math.isnan(value):
        return MISSING
    sign, size = "-" if value < 0 else "+" if signed and value > 0 else "", abs(float(value))
    if size and not 1e-9 <= size < 1e15:
        return f"{sign}{size:.{digits}g}"
    return f"{sign}{size:.0f}" if size >= 10**digits else f"{sign}{Decimal(f'{size:.{digits}g}'):f}"


def quantity(value: float | None, unit: str, digits: int = 5, signed: bool = False) -> str:
    return f"{number(value, digits, signed)} {unit}".rstrip()


def duration(seconds: float, digits: int = 3) -> str:
    """A length of time in the unit that suits it."""
    if math.isnan(seconds):
        return MISSING
    if seconds and not seconds % MONTH:
        return quantity(seconds / MONTH, "mo")
    size, unit = next((each for each in UNITS if seconds >= 1.5 * each[0] or seconds == each[0]), UNITS[-1])
    return quantity(seconds / size, unit, digits)


def count(many: int, noun: str) -> str:
    return f"{many:,} {noun}{'' if many == 1 else 's'}"


def naturally_sorted(items: Iterable[Item], key: Callable[[Item], str | None] = str) -> list[Item]:
    """With zone2 before zone10."""
    if len(items := list(items)) < 2:
        return items
    from natsort import natsorted  # slow to set up, and most commands have one file

    return natsorted(items, key)
