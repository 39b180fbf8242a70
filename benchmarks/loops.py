"""A feed tank, a heater and a reactor under four PI loops, with faults that the controllers hide."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

LOOPS = {"feed_flow": "feed_valve", "level": "drain_valve", "heater_temp": "steam_valve", "reactor_temp": "water_valve"}
PLANT = {
    "name": "loops",
    "step": "1min",
    "window": 12,
    "horizon": 10,
    "stages": {
        "feed": ["feed_set", "feed_pressure", "feed_valve", "feed_flow", "feed_temp"],
        "tank": ["level", "drain_valve", "drain_flow"],
        "heater": ["heater_set", "steam_pressure", "steam_valve", "steam_flow", "heater_temp", "pipe_temp"],
        "reactor": ["water_valve", "water_flow", "reactor_temp", "reactor_pressure", "jacket_temp"],
        "product": ["conversion", "density"],
    },
    "targets": [*LOOPS, "conversion"],
    "controls": ["feed_set", "heater_set", *LOOPS.values()],
    "edges": [
        {"from": ["feed_valve", "feed_pressure"], "to": "feed_flow", "lag": "1min"},
        {"from": ["feed_flow", "drain_flow"], "to": "level", "lag": "1min"},
        {"from": "drain_valve", "to": "drain_flow", "lag": "1min"},
        {"from": ["steam_valve", "steam_pressure"], "to": "steam_flow", "lag": "1min"},
        {"from": ["steam_flow", "drain_flow", "feed_temp"], "to": "heater_temp", "lag": "1min"},
        {"chain": ["heater_temp", "pipe_temp", "reactor_temp"], "lag": "2min"},
        {"chain": ["water_valve", "water_flow", "reactor_temp"], "lag": "1min"},
        {"from": ["reactor_temp", "water_flow"], "to": "jacket_temp", "lag": "1min"},
        {"from": "reactor_temp", "to": "reactor_pressure", "lag": "1min"},
        {"from": ["reactor_temp", "drain_flow"], "to": "conversion", "lag": "3min"},
        {"from": "conversion", "to": "density", "lag": "2min"},
    ],
}
# Each fault's size, and the tag that is nearest to its cause. The size of a sticking valve is its deadband.
FAULTS = {
    "leak": (4, "level"),
    "low_steam": (-6, "steam_pressure"),
    "biased_heater_temp": (4, "heater_temp"),
    "sticking_steam_valve": (4, "steam_valve"),
    "warm_water": (4, "reactor_temp"),
    "fouling": (4, "heater_temp"),
    "cold_feed": (-6, "feed_temp"),
    "biased_feed_flow": (4, "feed_flow"),
    "biased_reactor_temp": (3, "reactor_temp"),
    "sticking_drain_valve": (4, "drain_valve"),
    "sticking_water_valve": (4, "water_valve"),
}
DEVELOPMENT = list(FAULTS)[:5]
GAINS = {"feed_flow": (0.3, 0.2), "level": (-1.5, -0.1), "heater_temp": (1, 0.2), "reactor_temp": (-1.5, -0.2)}


def history(rows, seed, fault=None, start=0, ramp=1):
    """Valves are logged as their controllers' outputs, so a sticking one looks as if it moved."""
    rng, names = np.random.default_rng(seed), [tag for tags in PLANT["stages"].values() for tag in tags]
    size = dict.fromkeys(FAULTS, np.zeros(rows))
    if fault:
        size[fault] = FAULTS[fault][0] * np.clip((np.arange(rows) - start + 1) / ramp, 0, 1)
    true = {tag: np.zeros(rows) for tag in names}
    for tag in ("feed_set", "heater_set"):
        true[tag] = rng.uniform(-1.5, 1.5, rows)[np.cumsum(rng.random(rows) < 0.015)]
    slow = lfilter([0.2], [1, -0.97], rng.normal(size=(6, rows)))
    true |= {"feed_pressure": slow[0], "steam_pressure": slow[1] + size["low_steam"]}
    true["feed_temp"], loss = slow[2] + size["cold_feed"], 0.3 * slow[3:]
    errors = {tag: rng.normal(0, 0.08, rows) * (tag not in PLANT["controls"]) for tag in names}
    errors = {tag: error + size.get(f"biased_{tag}", 0) for tag, error in errors.items()}
    position, total = dict.fromkeys(LOOPS.values(), 0.0), dict.fromkeys(LOOPS, 0.0)
    for row in range(3, rows):
        last, early, earlier = ({tag: true[tag][row - lag] for tag in names} for lag in (1, 2, 3))
        heat = last["steam_flow"] - 0.6 * last["drain_flow"] + 0.8 * last["feed_temp"] - size["fouling"][row]
        cooling = last["water_flow"] - size["warm_water"][row]
        heading = {  # where each is heading, and the share of the way that it goes in a row
            "feed_flow": (position["feed_valve"] + 0.7 * last["feed_pressure"], 0.7),
            "drain_flow": (position["drain_valve"], 0.7),
            "level": (last["level"] + last["feed_flow"] - last["drain_flow"] - size["leak"][row] + loss[0, row], 0.15),
            "steam_flow": (position["steam_valve"] + 0.7 * last["steam_pressure"], 0.7),
            "heater_temp": (heat + loss[1, row], 0.2),
            "pipe_temp": (early["heater_temp"], 0.6),
            "water_flow": (position["water_valve"], 0.7),
            "reactor_temp": (0.7 * early["pipe_temp"] - cooling + loss[2, row], 0.12),
            "jacket_temp": (last["reactor_temp"] - 0.5 * cooling, 0.4),
            "reactor_pressure": (last["reactor_temp"], 0.5),
            "conversion": (earlier["reactor_temp"] - 0.4 * earlier["drain_flow"], 0.2),
            "density": (early["conversion"], 0.5),
        }
        for tag, (goal, share) in heading.items():
            true[tag][row] = last[tag] + share * (goal - last[tag])
        for tag, valve in LOOPS.items():
            setpoint = {"feed_flow": true["feed_set"][row], "heater_temp": true["heater_set"][row]}.get(tag, 0)
            total[tag] += (error := setpoint - true[tag][row] - errors[tag][row])
            true[valve][row] = output = GAINS[tag][0] * error + GAINS[tag][1] * total[tag]
            if abs(output - position[valve]) >= size.get(f"sticking_{valve}", np.zeros(rows))[row]:
                position[valve] = output
    read = {tag: 50 + true[tag] + errors[tag] for tag in names}
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=rows, freq="1min"), **read})
