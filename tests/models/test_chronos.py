"""With a tiny Chronos-2 of random weights, so that nothing is downloaded."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import stgraph
from stgraph.evaluation.conformance import CHECKS
from stgraph.forecasting.online_correction import OnlineCorrection
from stgraph.models.chronos import Chronos
from tests.plants import tank, tank_history

chronos = pytest.importorskip("chronos")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    torch.manual_seed(0)
    patches = dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 4)
    forecasting = patches | {"context_length": 64, "quantiles": [n / 10 for n in range(1, 10)], "max_output_patches": 2}
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "initializer_factor": 1.0}
    config = chronos.chronos2.Chronos2CoreConfig(**sizes, chronos_config=forecasting | {"use_reg_token": True})
    chronos.Chronos2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("chronos"))
    return folder


def settings(source):
    return {"model": {"source": str(source), "context": 24}}


@pytest.fixture
def forecasts_made(monkeypatch):
    sizes, forward = [], Chronos.forward
    monkeypatch.setattr(Chronos, "forward", lambda model, batch: sizes.append(len(batch)) or forward(model, batch))
    return sizes


def test_on_twenty_rows_it_gives_the_median_of_its_makers_pipeline(source, tmp_path, monkeypatch):
    history = tank_history(60, seed=3)
    history.loc[5:, "valve"] += 1
    monkeypatch.chdir(source.parent)
    stgraph.train(tank(), history[:20], "chronos", overrides=settings(source.name), out=tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    model = stgraph.load("model")
    assert not model.forecaster.members[0].model.state_dict()
    table, pipeline = model.backtest(history), chronos.Chronos2Pipeline.from_pretrained(source)
    assert (table.lower < table.upper).all()
    for origin in (17, 50):
        past, future = history[: origin + 1][-24:], history[origin + 1 : origin + 7]
        given = {
            "target": past[["level", "outlet_temp"]].to_numpy().T,
            "past_covariates": {name: past[name].to_numpy() for name in ("valve", "inlet_temp")},
            "future_covariates": {"valve": future.valve.to_numpy()},
        }
        ((expected,), _) = pipeline.predict_quantiles([given], 6, [0.5])
        found = table[table.origin == history.time[origin]].forecast
        np.testing.assert_allclose(found, expected[..., 0].T.flatten(), atol=1e-3)


def test_it_conforms(source):
    assert stgraph.check_model("chronos", settings(source)) == [check.__name__ for check in CHECKS]


def test_in_a_blend_it_is_run_on_few_origins_and_the_others_learn_online(source, forecasts_made):
    history, overrides = tank_history(1100), {"chronos": settings(source)["model"], "trainer": {"max_steps": 2}}
    blend = stgraph.train(tank(), history[:700], "auto-chronos", overrides=overrides).forecaster
    assert blend.members[-1].recipe.name == "chronos"
    assert (blend.weights[-1] < 0.2).all()  # since it forecasts at random

    def with_share(share):
        others = blend.weights[:-1] / blend.weights[:-1].sum(axis=0) * (1 - share)
        return stgraph.TrainedModel(replace(blend, weights=np.vstack([others, [share, share]])))

    latest = with_share(0.3).forecast(history[:1091])
    assert sum(forecasts_made) < 200
    replayed = with_share(0.3).backtest(history, history.time[1070], "held").query("origin == @history.time[1090]")
    columns = ["forecast", "lower", "upper"]
    np.testing.assert_allclose(latest[columns], replayed[columns], rtol=1e-4)
    others, alone = (with_share(share).forecast(history[:1091]).forecast for share in (0, 1))
    np.testing.assert_allclose(latest.forecast, 0.7 * others + 0.3 * alone, rtol=1e-4)
    recording = with_share(0).read(history[:800])
    whole, part = (OnlineCorrection(with_share(share).forecaster)(recording) for share in (0, 0.3))
    np.testing.assert_allclose(part, 0.7 * whole, atol=1e-6)  # what advice adds


def test_what_cannot_be_done_is_said_plainly(source, tmp_path, monkeypatch):
    history = tank_history(100)
    with pytest.raises(stgraph.StgraphError, match=r"chronos\.source=FOLDER"):
        stgraph.train(tank(), history, "chronos", overrides=settings(tmp_path))
    with pytest.raises(stgraph.StgraphError, match="at most 8 steps"):
        stgraph.train(tank(horizon=9), history, "chronos", overrides=settings(source))
    with pytest.raises(stgraph.StgraphError, match="chronos cannot be exported"):
        stgraph.train(tank(), history, "chronos", overrides=settings(source)).export(tmp_path / "model.onnx")
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(stgraph.StgraphError, match=r"pip install 'stgraph\[chronos\]'"):
        stgraph.train(tank(), history, "chronos")
