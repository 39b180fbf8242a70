"""Alike tanks, each at a level of its own."""

import pandas as pd

from tests.plants import tank, tank_history

SENSORS = ["valve", "inlet_temp", "level", "outlet_temp"]


def tanks(**changes):
    return tank(data={"fleet": "machine"}).changed(changes)


def one_tank(name, rows=400, seed=0, start=0, higher=0.0):
    """It starts so many minutes late. All its readings lie `higher`, but the valve's only by a fifth of that."""
    table = tank_history(rows, seed)
    table[SENSORS] += [higher / 5, higher, higher, higher]
    return table.assign(time=table["time"] + pd.Timedelta(minutes=start), machine=name)


def interleaved(*tables):
    return pd.concat(tables).sort_values("time", kind="stable", ignore_index=True)
