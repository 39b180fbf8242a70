"""The rules that every model keeps, built in or a user's own."""

import copy
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from stgraph import catalog
from stgraph.arrays import Table
from stgraph.errors import StgraphError
from stgraph.evaluation import synthetic_plant
from stgraph.evaluation.results import one_line
from stgraph.evaluation.synthetic_plant import CONTROLS, HORIZON, LAB_DELAY, SECOND_RUN, TRAINING_ROWS, WILD
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import Forecasts, backtest
from stgraph.forecasting.intervals import within_valid
from stgraph.isolation import isolated, own_generators
from stgraph.models.model import Model
from stgraph.models.registry import model_name
from stgraph.settings import Groups, Overrides, merge, parse_overrides
from stgraph.trained import storage
from stgraph.trained.fit import Workspace, fit, member_fits
from stgraph.training.losses import masked_loss, target_weights
from stgraph.training.recipe import recipes

BUDGET = {"trainer": {"max_steps": 10, "validate_every": 10, "batch_size": 16}}
TOLERANCE = 1e-4  # in the synthetic plant's units, in which targets vary by about 1
GRADIENT_STEPS = 4  # a layer that starts at zero passes no gradient on until it has moved


class ConformanceError(StgraphError):
    """`failures` says, for each check that failed, what the model did."""

    def __init__(self, model: str, failures: dict[str, str]) -> None:
        super().__init__(f"{model} does not conform. {'; '.join(f'{name}: {why}' for name, why in failures.items())}")
        self.failures = failures


class ModelUnderTest:
    """A model, briefly trained on the synthetic plant."""

    def __init__(self, name: str, overrides: Groups) -> None:
        self.name, self.frame = name, synthetic_plant.history()
        self.recording = synthetic_plant.recorded(self.frame)
        self.recipes, self.work = recipes([name], overrides), Workspace(self.recording[:TRAINING_ROWS])
        self.member_fits = member_fits(self.work, name, self.recipes)

    @cached_property
    def forecaster(self) -> Forecaster:
        return fit(self.work, self.name, self.recipes)

    def backtest(self, frame: pd.DataFrame | None = None, controls: str = "recorded", online: bool = True) -> Forecasts:
        recording = self.recording if frame is None else synthetic_plant.recorded(frame)
        forecaster = self.forecaster if online else replace(self.forecaster, online=None)
        return backtest(forecaster, recording, TRAINING_ROWS, controls)

    def require_same(self, other: Forecaster, fault: str) -> None:
        ours, theirs = self.backtest(), backtest(other, self.recording, TRAINING_ROWS)
        _require(np.array_equal([ours.forecast, ours.radius], [theirs.forecast, theirs.radius]), fault)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise StgraphError(fault)


def _close(first: Table, second: Table) -> bool:
    return np.allclose(first, second, rtol=0, atol=TOLERANCE)


def shapes(tested: ModelUnderTest) -> None:
    for each in tested.member_fits:
        split = each.split
        model = each.recipe.build(each.graph).to(split.windows.device)
        model.solve(split.training, split.validation)
        for examples in (split.validation[:1], split.validation[:5]):
            forecast, wanted = model.predict(examples), tuple(examples.labels.shape)
            _require(forecast.shape == wanted, f"forecasts are {tuple(forecast.shape)}, not {wanted}")
            _require(bool(forecast.isfinite().all()), "a forecast is not finite")
    tested.backtest()


def batch_mates(tested: ModelUnderTest) -> None:
    together, windows = tested.backtest(online=False), tested.forecaster.windows(tested.recording)
    alone = [tested.forecaster.predict(windows, "recorded", origin)[0] for origin in together.origins[::9, None]]
    same = _close(within_valid(np.stack(alone), together.recording.plant), together.forecast[::9])
    _require(same, "a forecast depends on the other windows in its batch")


def masked_values(tested: ModelUnderTest) -> None:
    usual, frame = tested.backtest(), tested.frame
    wild = tested.backtest(frame.replace(WILD, -WILD))
    _require(_close(wild.forecast, usual.forecast), "a forecast depends on readings outside `valid`")
    later, moved = usual.origins >= SECOND_RUN, _moved(frame, slice(None, SECOND_RUN - 1))
    same = _close(*(tested.backtest(each, online=False).forecast[later] for each in (moved, frame)))
    _require(same, "a forecast depends on the rows of an earlier run")


def causality(tested: ModelUnderTest) -> None:
    """The future of an origin includes assays not yet reported, and controls unless they are its plan."""
    origin = SECOND_RUN + 20
    for controls, planned in (("held", 0), ("recorded", HORIZON)):
        frame = _moved(tested.frame, slice(origin + 1, None))
        frame.loc[: origin + planned, CONTROLS] = tested.frame[CONTROLS]
        frame.loc[origin - LAB_DELAY + 1 : origin, "assay"] += 1
        usual, changed = tested.backtest(None, controls), tested.backtest(frame, controls)
        before = np.searchsorted(usual.origins, origin, side="right")
        _require(_close(changed[:before].forecast, usual[:before].forecast), "a forecast depends on later data")
        _require(_close(changed[:before].radius, usual[:before].radius), "an interval depends on later data")


def _moved(frame: pd.DataFrame, rows: slice) -> pd.DataFrame:
    frame = frame.copy()
    frame.loc[rows, frame.columns.drop("time")] *= 1.1
    return frame


def controls(tested: ModelUnderTest) -> None:
    plans = np.full((1 + len(CONTROLS), HORIZON, len(CONTROLS)), np.nan)
    for place, control in enumerate(CONTROLS):
        plans[1 + place, :, place] = tested.frame[control].iloc[-1] + 2 * tested.frame[control].std()
    held, *moved = replace(tested.forecaster, what_if=None).predict(tested.recording, plans)  # the members' own
    declared = any(member.model.uses_controls for member in tested.forecaster.members)
    for control, forecast in zip(CONTROLS, moved, strict=True):
        responds = bool(abs(forecast - held).max() > TOLERANCE / 10)
        remedy = "use it, or set uses_controls = False"
        _require(responds or not declared, f"a plan for {control!r} has no effect; {remedy}")
        _require(declared or not responds, f"a plan for {control!r} has an effect, but uses_controls is False")


def gradients(tested: ModelUnderTest) -> None:
    examples = tested.member_fits[0].split.training.thinned(32)
    weights = target_weights(examples)
    for member in tested.forecaster.members:
        model = copy.deepcopy(member.model, {id(member.model.graph): member.model.graph}).train()
        idle = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        if not idle:
            continue
        optimiser = torch.optim.Adam(list(idle.values()))
        for _ in range(GRADIENT_STEPS):
            optimiser.zero_grad()
            forecast, penalty = model.training_forecast(examples.batch(model.lookback))
            (masked_loss(forecast, examples.labels, weights) + penalty).backward()
            idle = {name: each for name, each in idle.items() if each.grad is None or not each.grad.any()}
            optimiser.step()
        _require(not idle, f"no gradient reaches {', '.join(idle)}")


def seed(tested: ModelUnderTest) -> None:
    again = fit(Workspace(tested.work.recording), tested.name, tested.recipes)
    tested.require_same(again, "the same seed gives other forecasts")


def saving(tested: ModelUnderTest) -> None:
    with tempfile.TemporaryDirectory() as folder:
        storage.save(tested.forecaster, Path(folder) / "model")
        loaded = storage.load(Path(folder) / "model", str(tested.forecaster.device))
    tested.require_same(loaded, "saving and loading changes forecasts; keep all that is learned in state_dict()")


CHECKS = [shapes, batch_mates, masked_values, causality, controls, gradients, seed, saving]


@isolated
@own_generators()
def check_model(name: str | type[Model], overrides: Overrides = ()) -> list[str]:
    """Train a model, by its name or class, for a few steps and check it. Returns the names of the checks.

    Raises `ConformanceError` if it fails any.
    """
    name = model_name(name)
    groups = parse_overrides(overrides, ("trainer", "model", *catalog.members([name])))
    tested, failures = ModelUnderTest(name, merge(BUDGET, groups)), {}
    for check in CHECKS:
        try:
            check(tested)
        except Exception as error:  # the model under test can raise anything
            failures[check.__name__] = one_line(error)
            if check is shapes:
                raise ConformanceError(name, failures) from error
    if failures:
        raise ConformanceError(name, failures)
    return [check.__name__ for check in CHECKS]
