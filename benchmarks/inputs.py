"""Made-up plants with grades, a calendar and a ratio, whose noise is known. docs/validation.md gives the method."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import stgraph

NOISE, ROWS = 0.1, 1600


def cases(rng: np.random.Generator) -> Iterator[tuple[str, dict, dict]]:
    """Each one's name, what its plant file adds, and its columns without the noise."""
    grade = rng.integers(0, 8, ROWS)[np.cumsum(rng.random(ROWS) < 0.1)]
    words, levels, gains = np.array(list("hcafgbed"))[grade], rng.normal(0, 2, 8)[grade], rng.uniform(-1, 2, 8)[grade]
    u = rng.uniform(-2, 2, ROWS)[np.cumsum(rng.random(ROWS) < 0.15)]

    def lagged(settled: np.ndarray) -> np.ndarray:
        return lfilter([0, 0.5], [1, -0.5], settled)

    yield "eight grades", {"controls": ["grade", "u"]}, {"grade": words, "u": u, "y": lagged(levels + u)}
    coded = {"controls": ["u"], "known": ["grade"], "sensors": {"grade": {"category": True}}}
    yield "codes that change a gain", coded, {"grade": 100 + 7 * grade, "u": u, "y": lagged(levels + gains * u)}
    time = pd.date_range("2024-02-12", periods=ROWS, freq="1h", tz="Europe/Berlin")
    pattern = -2.0 * (time.day_of_week >= 5) + ((time.hour >= 6) & (time.hour < 14))
    yield "shifts and weekends", {"controls": ["u"], "step": "1h"}, {"time": time, "u": u, "y": lagged(pattern + u)}
    hours = np.where(rng.random(ROWS) < 0.2, rng.uniform(-8, 24, ROWS).clip(0), 24)
    yield "a declining rate", {"controls": ["u"]}, {"u": hours, "y": hours * 30 ** np.linspace(1, 0, ROWS) / 4}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto")
    model, rng, split = parser.parse_args().model, np.random.default_rng(2), ROWS * 3 // 4
    for name, changes, columns in cases(rng):
        data = pd.DataFrame({"time": pd.date_range("2024-03-01", periods=ROWS, freq="1min")} | columns)
        data["y"] += rng.normal(0, NOISE, ROWS)
        plant = {"name": "made-up", "step": "1min", "window": 8, "horizon": 6, "targets": ["y"]} | changes
        trained = stgraph.train(plant | {"stages": {"all": list(data)[1:]}}, data[:split], model)
        rows = trained.backtest(data, since=data.time[split])
        print(f"{name:<26} MAE {(rows.forecast - rows.actual).abs().mean():.3f}", flush=True)
    print(f"{'the noise alone':<26} MAE {NOISE * np.sqrt(2 / np.pi):.3f}")


if __name__ == "__main__":
    main()
