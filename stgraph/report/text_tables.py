"""Tables for a terminal."""

from functools import partial

import pandas as pd

from stgraph.formatting import number
from stgraph.plant.names import printable
from stgraph.plant.plant import Plant


def table_lines(table: pd.DataFrame, digits: int = 5) -> list[str]:
    """With ordinary numbers, and columns that stay in line under names in wide letters."""
    with pd.option_context("display.unicode.east_asian_width", True):
        text = table.to_string(index=False, na_rep="-", float_format=partial(number, digits=digits))
    return list(map(printable, text.split("\n")))


def with_units(table: pd.DataFrame, plant: Plant) -> pd.DataFrame:
    """Each `sensor`'s unit beside it, if any has one."""
    table, units = table.copy(), [plant.details[name].unit for name in table["sensor"]]
    if any(units):
        table.insert(list(table).index("sensor") + 1, "unit", units)
    return table
