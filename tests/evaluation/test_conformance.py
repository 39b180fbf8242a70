from dataclasses import replace

import numpy as np
import pytest

import stgraph
from stgraph.evaluation import synthetic_plant
from stgraph.evaluation.conformance import CHECKS, ConformanceError
from stgraph.forecasting.forecasts import backtest
from stgraph.models.registry import MODELS


@pytest.mark.parametrize("model", [*sorted(MODELS.keys() - {"chronos"}), "auto", "tests.faulty_models:Sound"])
def test_model_conforms(model):
    assert stgraph.check_model(model) == [check.__name__ for check in CHECKS]


@pytest.mark.parametrize(
    ("model", "broken", "words"),
    [
        ("OneStep", ["shapes"], "not (1, 4, 3)"),
        ("NotFinite", ["shapes"], "not finite"),
        ("Crashes", ["shapes"], "RuntimeError: out of <memory>"),
        ("BatchMean", ["batch_mates", "masked_values"], "other windows"),
        ("CarriesState", ["batch_mates", "masked_values"], "earlier run"),
        ("Peeks", ["batch_mates", "causality"], "later data"),
        ("DeafToOneControl", ["controls"], "'speed' has no effect"),
        ("HidesControls", ["controls"], "uses_controls is False"),
        ("SpareParameter", ["gradients"], "no gradient reaches spare"),
        ("Unseeded", ["seed"], "same seed"),
        ("Forgets", ["saving"], "state_dict"),
    ],
)
def test_a_broken_rule_is_caught(model, broken, words):
    with pytest.raises(ConformanceError) as caught:
        stgraph.check_model(f"tests.faulty_models:{model}")
    assert set(broken) <= set(caught.value.failures) <= {*broken, "masked_values"}
    assert words in str(caught.value)


def test_intervals_that_look_ahead_are_caught(monkeypatch):
    def from_all_errors(*arguments):
        honest = backtest(*arguments)
        return replace(honest, upper=honest.upper + np.nanmax(abs(honest.forecast - honest.actual), axis=0))

    monkeypatch.setattr("stgraph.evaluation.conformance.backtest", from_all_errors)
    with pytest.raises(ConformanceError, match="an interval depends on later data"):
        stgraph.check_model("last")


def test_readings_that_get_past_valid_are_caught(monkeypatch):
    careless = synthetic_plant.PLANT.changed({"sensors": {"level": {"valid": [-1e6, 1e6]}}})
    monkeypatch.setattr(synthetic_plant, "PLANT", careless)
    # A forecaster's own screening of its inputs would reject such readings too.
    monkeypatch.setattr("stgraph.forecasting.forecaster.Forecaster.validated", lambda _, recording: recording)
    with pytest.raises(ConformanceError, match="outside `valid`"):
        stgraph.check_model("last")
