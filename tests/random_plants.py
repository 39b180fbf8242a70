"""Random plants whose links and lags are known."""

import numpy as np
import pandas as pd

from stgraph.plant.description import PlantFile

RESPONSES = (
    lambda x: x,
    lambda x: 1.4 * np.tanh(2 * x),
    lambda x: 1.4 * np.maximum(x, 0),
    lambda x: 1.5 * np.abs(x),
    lambda x: 1.4 * np.sin(2 * x),
    lambda x: 0.7 * np.clip(x, -2.5, 2.5) ** 2,
)


def random_plant(seed, sensors=20, rows=6000, max_lag=14, measurement_noise=0.1):
    """A plant file with no edges, its history, and the true lag in steps of each (source, target)."""
    rng = np.random.default_rng(seed)
    names = [f"s{n}" for n in rng.permutation(sensors)]
    signals, truth = [], {}
    for target in range(sensors):
        parents = rng.choice(target, min(target, rng.integers(1, 4)), replace=False) if target >= 3 else []
        drive = rng.normal(0, rng.uniform(0.2, 0.6), rows + 200)
        for source in parents:
            lag = truth[names[source], names[target]] = int(rng.integers(1, max_lag + 1))
            response = RESPONSES[rng.integers(len(RESPONSES))]
            drive += rng.choice([-1, 1]) * rng.uniform(0.4, 1) * response(np.roll(signals[source], lag))
        inertia = rng.uniform(0.3, 0.9) if len(parents) else rng.uniform(0.8, 0.97)
        signal = pd.Series(drive).ewm(alpha=1 - inertia).mean().to_numpy()
        signals.append((signal - signal.mean()) / signal.std())
    readings = np.array(signals).T[200:] + rng.normal(0, measurement_noise, (rows, sensors))
    history = pd.DataFrame(readings, columns=names).assign(time=pd.date_range("2024-01-01", periods=rows, freq="1min"))
    content = {"name": "random", "step": "1min", "window": 16, "horizon": 4, "stages": {"all": ["s*"]}}
    return PlantFile.parse(content | {"targets": ["s*"]}), history, truth


def recovery(edges, truth):
    """Of the strongest `len(truth)` edges (source, target, lag): the share that is true, and true within one step."""
    top = edges[: len(truth)]
    misses = [abs(lag - truth[source, target]) for source, target, lag in top if (source, target) in truth]
    return len(misses) / len(truth), sum(miss <= 1 for miss in misses) / len(truth)
