import numpy as np
import pandas as pd
import pytest

import stgraph
from tests.plants import tank, tank_history


def covered(rows):
    rows = rows.dropna()
    return ((rows.lower <= rows.actual) & (rows.actual <= rows.upper)).mean()


@pytest.mark.parametrize("level", [0.6, 0.9])
@pytest.mark.parametrize("controls", ["recorded", "held"])
def test_intervals_cover_their_share_after_the_noise_has_grown(level, controls):
    history = tank_history(2400)
    history.loc[1000:, ["level", "outlet_temp"]] += np.random.default_rng(0).normal(0, 2, (1400, 2))
    model = stgraph.train(tank(), history[:800], "ridge")
    assert covered(model.backtest(history, history.time[800], controls, level)) == pytest.approx(level, abs=0.02)


def test_a_late_value_widens_its_interval_only_once_it_is_known():
    plant, history = tank(sensors={"outlet_temp": {"delay": "20min"}}), tank_history(1200)
    model = stgraph.train(plant, history[:800], "last")
    upset = history.copy()
    upset.loc[1000:, "outlet_temp"] += 30

    def widths(data):
        rows = model.backtest(data, history.time[900]).query("sensor == 'outlet_temp' and step == 1")
        return (rows.upper - rows.lower).to_numpy()

    np.testing.assert_allclose(widths(upset)[:120], widths(history)[:120])
    wider = (widths(upset) / widths(history))[120:135]
    assert wider[0] > 1.5
    assert wider.max() > 2


def test_the_latest_forecast_equals_the_backtest_at_that_origin():
    history = tank_history(2600)
    model = stgraph.train(tank(sensors={"level": {"spec": [90, 110]}}), history[:800], "ridge")
    replayed, columns = model.backtest(history, controls="held", quantiles=0.2), ["forecast", "lower", "upper", "q0.2"]
    for row in (1000, 2550):  # the second is further on than `forecast` replays
        latest, same = model.forecast(history[: row + 1], quantiles=[0.2]), replayed.origin == history.time[row]
        np.testing.assert_allclose(latest[columns], replayed[same][columns], rtol=1e-5)
        np.testing.assert_allclose(latest.p_off_spec, replayed[same].p_off_spec, rtol=1e-2)


def test_a_backtest_is_the_same_in_pieces_and_without_the_runs_that_it_does_not_need(monkeypatch):
    history = tank_history(4000).drop(index=range(900, 1000)).drop(index=range(2400, 2500))
    model = stgraph.train(tank(sensors={"outlet_temp": {"delay": "5min", "horizon": 2}}), history[:800], "ridge")
    since = history.time[3700]
    whole = model.backtest(history, since)
    pd.testing.assert_frame_equal(model.backtest(history.loc[2500:], since), whole)
    monkeypatch.setattr("stgraph.forecasting.forecasts.PIECE", 500)
    pieces = list(model.backtest_in_pieces(history, since))
    assert len(pieces) > 5
    pd.testing.assert_frame_equal(pd.concat(pieces, ignore_index=True), whole)
