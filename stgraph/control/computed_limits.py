"""The `range` and `max_change` of controls that are computed from the manipulated variables."""

import numpy as np

from stgraph.arrays import Table
from stgraph.control.prediction import Prediction

OVERSHOOTS = (1, 0.5, 0.25, 0)  # the shares of a plan's overshoot that are tried, until it has time to come back
HALVINGS = 8  # in the search for the share of a step's move that keeps the limits


def within_computed_limits(prediction: Prediction, wanted: Table, max_change: Table, steps: int) -> Table:
    """The settings (horizon, mv), cut short as far as those limits demand. They still rest after `steps`."""
    if _keeps_limits(prediction, wanted):
        return wanted
    ends = np.sort([prediction.present, wanted[-1]], axis=0)
    direct = wanted.clip(*ends)
    for share in OVERSHOOTS:
        kept = _cut_short(prediction, direct + share * (wanted - direct), max_change, steps)
        if np.allclose(kept[-1], kept[-1].clip(*ends), rtol=1e-12):
            break
    return kept


def _cut_short(prediction: Prediction, wanted: Table, max_change: Table, steps: int) -> Table:
    kept = np.tile(prediction.present, (len(wanted), 1))
    for step in range(steps):
        start = kept[step].copy()
        move, share = (wanted[step] - start).clip(-max_change, max_change), 0.0
        for more in 0.5 ** np.arange(HALVINGS + 1):
            kept[step:] = start + (share + more) * move
            share += more * _keeps_limits(prediction, kept)
            if share == 1:
                break
        kept[step:] = start + share * move
    return kept


def _keeps_limits(prediction: Prediction, settings: Table) -> bool:
    """Or at least does no worse than without moves."""
    plant = prediction.history.plant
    both = prediction.plans(np.stack([settings, np.broadcast_to(prediction.present, settings.shape)]))
    for name, planned in zip(plant.controls, np.moveaxis(both, -1, 0), strict=True):
        detail = plant.details[name]
        if detail.derived and (detail.range or detail.max_change) and np.isfinite(planned).any():
            outside = abs(planned - planned.clip(*(detail.range or (-np.inf, np.inf))))
            moves = abs(np.diff(planned, prepend=prediction.latest[name]))
            too_fast = (moves - (detail.max_change or np.inf)).clip(0)
            if any((moved > unmoved + 1e-9).any() for moved, unmoved in (outside, too_fast)):
                return False
    return True
