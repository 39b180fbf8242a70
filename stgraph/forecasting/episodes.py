"""The past episodes that are most like the present, and what followed them."""

import numpy as np
import pandas as pd
import torch

from stgraph.arrays import Rows, Table
from stgraph.data.windows import Windows, actuals, steps_ahead
from stgraph.online.neighbours import joined, state_parts, state_weights

EPISODES = 3  # for each target
SEARCHED = 30_000  # origins, spread over the whole history
COLUMNS = ["sensor", "episode", "origin", "unlikeness", "start", "step", "change"]


def alike_episodes(windows: Windows, plan: Table, related: dict[str, list[str]]) -> pd.DataFrame:
    """For each target in `related`: those in which it, and these other sensors, stood and moved most as they do now.

    Planned moves and known inputs count too. `unlikeness` is 0 for the very same state, and 1 for the median origin.
    """
    history, plant, horizon = windows.recording, windows.recording.plant, windows.recording.plant.horizon
    now, apart, rows = len(history) - 1, max(plant.window, 2 * horizon), []
    origins = history.scored_origins(stop=len(history) - horizon)
    origins = origins[origins - history.run_start[origins] >= horizon]
    origins = origins[:: len(origins) // SEARCHED + 1]
    given = windows.controls + windows.known
    planned = windows.scaler.standardise(np.hstack([plan, history.known_ahead]), given)
    for target, others in related.items() if len(origins) else ():
        place, nodes = plant.targets.index(target), plant.indices([target, *others])
        past = _readings(windows, np.append(origins, now), -np.arange(2 * horizon + 1), nodes)
        future = _readings(windows, np.append(origins, now), np.arange(1, horizon + 1), nodes)
        for column, node in enumerate(nodes):
            if node in given:
                moves = planned[:, given.index(node)]
                future[-1, 0, column] = np.where(np.isnan(moves), future[-1, 0, column], moves)
            else:  # what it went on to do is no part of the likeness
                future[:, 0, column] = past[:, 0, column, :1]
        parts = state_parts(past[:, :, 0], past[:, :, 1:], future[:, :, 1:])
        states = (joined(parts) * state_weights(parts))[:, 0]
        distance = np.linalg.norm(states[:-1] - states[-1], axis=1)
        distance /= np.median(distance) + 1e-12
        distance[np.isnan(history.values[origins, nodes[0]]) | (origins > now - apart)] = np.inf
        for episode in range(1, EPISODES + 1):
            if np.isinf(distance[best := distance.argmin()]):
                break
            origin, steps = origins[best], steps_ahead(plant)[:, place]
            start = windows.last[origin, place]
            changes = actuals(history, origins[[best]])[0, :, place] - start
            about = target, episode, history.times[origin], distance[best], start
            rows += [(*about, step, change) for step, change in zip(steps, changes, strict=True) if step > 0]
            distance[abs(origins - origin) < apart] = np.inf
    return pd.DataFrame(rows, columns=COLUMNS)


def _readings(windows: Windows, origins: Rows, steps: Rows, nodes: list[int]) -> Table:
    """(origin, 1, node, step) in standard units, held beyond the ends of a run."""
    history = windows.recording
    rows = (origins[:, None] + steps).clip(history.run_start[origins, None], history.run_end[origins, None])
    return windows.values[:, nodes][torch.from_numpy(rows)].mT[:, None].cpu().double().numpy()
