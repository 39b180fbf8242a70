"""The moves of a plan that a forecast leaves out. None may count as zero in silence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.data.windows import Windows
from stgraph.errors import some
from stgraph.forecasting.forecaster import Forecaster
from stgraph.identification.by_state import unknown_states
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import NOT_IDENTIFIED
from stgraph.identification.step_response_model import StepResponseModel
from stgraph.progress import log


@dataclass(frozen=True)
class MissedEffectSettings:
    significance: float = 4  # standard errors from zero, at which a step response overrules a model
    least_share: float = 0.25  # a model that shows less than this share of such a response has missed it
    most_named: int = 4


SETTINGS = MissedEffectSettings()


def not_identified(process_model: ProcessModel, moved: NDArray[np.bool_]) -> list[str]:
    """Names the `moved` controls whose effect on some target is unknown, each with the test that would tell."""
    plant, warnings = process_model.plant, []
    for control in np.array(plant.controls)[moved].tolist():
        if test := process_model.step_tests.get(control):
            responses = (process_model.response(control, target) for target in plant.targets)
            unknown = [each for each in responses if each.status == NOT_IDENTIFIED]
            shown = "shows at most its first part" if any(each.paths for each in unknown) else "leaves it out"
            warnings.append(
                f"the effect of {control} on {some([each.target for each in unknown])} is not identified "
                f"({unknown[0].reason}). The forecast {shown}, so do not act on it. To find it, {test}"
            )
    more = [f"the same holds for {len(warnings) - SETTINGS.most_named} more controls; see `stgraph graph`"]
    return warnings[: SETTINGS.most_named] + more * (len(warnings) > SETTINGS.most_named)


def _not_estimated(what_if: StepResponseModel, moved: NDArray[np.bool_]) -> str | None:
    """For saved formats 1 to 3: names the `moved` controls that have no step response for some target."""
    plant = what_if.graph.plant
    free, ahead = ~np.isin(plant.controls, list(plant.derived)), np.array(list(plant.horizons.values())) > 0
    unknown = (what_if.doubt == 0).all(dim=0).cpu().numpy() & (moved & free)[:, None] & ahead
    return _naming(unknown, what_if, "counts as zero, since the training rows gave no sign of it.")


def missed_effects(forecaster: Forecaster, windows: Windows, plans: Table) -> Table:
    """The size (plan, horizon, target) of the known effects that the forecast misses. Warns of them by name."""
    graph, what_if = forecaster.graph, forecaster.what_if
    missed = np.zeros((len(plans), graph.horizon, len(graph.targets)))
    present = windows.recording.values[-1, graph.controls]
    moved = (np.isfinite(plans) & (plans != present)).any(axis=(0, 1))
    if not what_if:
        if moved.any():
            names = some(np.array(graph.plant.controls)[moved].tolist())
            log.warning("%s takes no notice of controls, so the plan for %s counts as zero", forecaster.name, names)
        return missed
    if process_model := forecaster.process_model:
        for sentence in not_identified(process_model, moved) + unknown_states(process_model, windows.recording, plans):
            log.warning("%s", sentence)
    elif warning := _not_estimated(what_if, moved):
        log.warning("%s", warning)
    if forecaster.linear_plans or not moved.any():
        return missed

    held = forecaster.predict(windows, np.full_like(plans[:1], np.nan))
    pairs = np.zeros((len(moved), len(graph.targets)), bool)
    for control in np.flatnonzero(moved):
        alone = np.where(np.arange(len(moved)) == control, plans, np.nan)
        offsets = what_if.offsets(alone, windows.planned[-1])
        effect, standard_error = (
            each[:, : graph.horizon].cpu().numpy() * graph.scaler.spread[graph.targets]
            for each in (what_if.forced_response(offsets), what_if.standard_error(offsets))
        )
        shown = forecaster.predict(windows, alone) - held
        clear = abs(effect) * (abs(effect) > SETTINGS.significance * standard_error)
        slight = abs(shown).max(axis=1) < SETTINGS.least_share * clear.max(axis=1)
        missed += (effect - shown) * slight[:, None]
        pairs[control] = slight.any(axis=0)
    if warning := _naming(pairs, what_if, f"is clear in the training rows, but {forecaster.name} hardly shows it"):
        log.warning("%s; the interval is widened to allow for that.", warning)
    return abs(missed)


def _naming(pairs: NDArray[np.bool_], what_if: StepResponseModel, what: str) -> str | None:
    """For pairs (control, target)."""
    plant = what_if.graph.plant
    controls, targets = np.array(plant.controls)[pairs.any(axis=1)], np.array(plant.targets)[pairs.any(axis=0)]
    partly = "" if pairs.sum() == len(controls) * len(targets) else "some of "
    return (
        f"The effect of {partly}{some(controls.tolist())} on {some(targets.tolist())} {what}" if pairs.any() else None
    )
