"""Control plans: `time`, then a column per control."""

from pathlib import Path

import numpy as np
import pandas as pd

from stgraph.data.recording import Recording, Table

Plan = str | Path | pd.DataFrame


def read_plan(plan: Plan, history: Recording) -> Table:
    """Each control's value (horizon, control) over the steps after the last row; NaN where the plan leaves it held."""
    frame = plan if isinstance(plan, pd.DataFrame) else pd.read_csv(plan)
    return frame.reindex(columns=history.plant.controls, index=np.arange(history.plant.horizon)).ffill().to_numpy(float)
