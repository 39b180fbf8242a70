"""Experiments on the simulators."""

import numpy as np

from stgraph.simulate.registry import create


def quiet(name, **settings):
    """A plant with no disturbance, noise or change of plan, settled with its setpoints held."""
    calm = {"anomalies": 0, "shortest": 60, "longest": 60} if name.startswith("extrusion") else {"activity": 0}
    plant = create(name, {"disturbance": 0, "noise": 0, **calm, **settings})
    plant.history(200)
    hold(plant, 600 if name.startswith("extrusion") else 80)
    return plant


def hold(plant, rows, changes=None):
    """Every true state over some rows, after one change of setpoints."""
    states = []
    for _ in range(rows):
        plant.advance(changes)
        states.append(plant.truth)
    return {name: np.array([state[name] for state in states]) for name in plant.truth}


def response(plant, rows, **moves):
    """How every state differs from what it would have been, when setpoints move by these amounts."""
    moved = hold(plant.copy(), rows, {name: plant.controls[name] + move for name, move in moves.items()})
    return {name: moved[name] - still for name, still in hold(plant.copy(), rows).items()}


def onset(change, share=0.02):
    """The rows that pass before a response begins."""
    return int(np.argmax(abs(change) > share * abs(change).max()))
