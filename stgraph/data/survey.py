"""What data holds, found without a plant file."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pandas as pd

from stgraph.data.ledger import Ledger
from stgraph.data.reading import Data
from stgraph.data.recording import Rows
from stgraph.plant.sources import DataSettings


@dataclass(frozen=True, eq=False)
class Survey:
    table: pd.DataFrame  # a column per tag that can be a sensor, indexed by time; NaN where there is no reading
    run: Rows
    step: timedelta  # the usual time between rows; a minute where there is no clock
    clock: bool
    irregular: bool  # `step: event` suits it, and `table` has a row per event
    on_change: list[str]  # tags that seem to be logged only when they change; held in `table`
    states: dict[str, dict[str, float]]  # the numbers given to mode tags
    units: dict[str, str]
    text: list[str]  # columns of free text or further times, which cannot be sensors
    settings: dict[str, Any]  # what the plant file's `data:` should say
    ledger: Ledger


def survey(data: Data, settings: DataSettings | None = None) -> Survey:
    raise NotImplementedError
