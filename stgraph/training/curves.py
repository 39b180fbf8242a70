"""Loss curves, and the callback that watches them grow."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

FIRST, FINAL = "first", "final"  # the fit on the training rows, and its continuation on all rows


class Losses(NamedTuple):
    """One point of a loss curve. There is one every `trainer.validate_every` steps."""

    step: int
    training_loss: float | None  # the mean over the batches since the last point; None at step 0
    validation_loss: float | None  # of the averaged weights; None in the final fit, which holds no rows out


class LossReport(NamedTuple):
    """What a callback is told, and a row of `loss_table`."""

    model: str
    stage: str
    step: int
    training_loss: float | None
    validation_loss: float | None


Callback = Callable[[LossReport], object]  # returning True ends the stage
Curves = dict[str, list[Losses]]  # by stage


def loss_table(curves: Mapping[str, Mapping[str, Sequence[Sequence]]]) -> pd.DataFrame:
    """A row for each point of the members' curves. The steps of the final fit count from 0 again."""
    rows = [(model, stage, *point) for model, own in curves.items() for stage in own for point in own[stage]]
    kinds = {"model": str, "stage": str, "step": int, "training_loss": float, "validation_loss": float}
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
