"""Challengers for a model whose plant has drifted: a fresh fit after a Sobol search, and fine-tuning."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from stgraph import catalog
from stgraph.data.recording import Recording
from stgraph.data.split import split_rows
from stgraph.errors import StgraphError
from stgraph.evaluation.champion_challenger import Comparison, Holdout, holdout_start
from stgraph.evaluation.space import draw
from stgraph.evaluation.tuning import Search, default_space, with_overrides
from stgraph.forecasting.costly import is_costly
from stgraph.forecasting.fleet import latest
from stgraph.forecasting.forecaster import Forecaster
from stgraph.monitor.monitor import ALARMS, Monitor
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.monitor.result import MonitoringResult
from stgraph.trained.fit import Workspace, find_links, fit
from stgraph.trained.refit import refit, split_for
from stgraph.trained.soft_sensors import with_soft_sensors
from stgraph.trained.summaries import summarised
from stgraph.training.checkpoint import Checkpoint
from stgraph.training.member import descend, has_parameters
from stgraph.training.recipe import Recipes, recipes


@dataclass(frozen=True)
class AdaptationSettings:
    learned_share: float = 2 / 3  # of the rows since the drift: a challenger learns the new state, and is tested on it
    learning_rate: float = 0.3  # of the first fit's, so that fine-tuning keeps most of what was learned
    steps: float = 0.3  # of the first fit's budget, for the same reason


ADAPTATION = AdaptationSettings()


def adapt(
    champion: Forecaster, recording: Recording, monitored: MonitoringResult | None, trials: int, seed: int
) -> tuple[Forecaster | None, str, Comparison]:
    """The best challenger, made again from all rows, or None if it errs no less; its method; and its comparison."""
    if trials < 1:
        raise StgraphError(f"ask for at least one trial, not {trials}")
    if is_costly(member.recipe for member in champion.members):
        raise StgraphError(f"{champion.name} is too slow to search, and chronos learns nothing; train it again instead")
    start = holdout_start(champion, recording)
    for _, own, rows, *_ in latest(champion, recording):
        watched = monitored if monitored and not champion.machines else MonitoringResult.of(Monitor(own), rows, 0)
        start = max(start, recording.row_at(rows.times[row]) if (row := _after_drift(watched)) > 0 else 0)
    holdout = Holdout(champion, recording, start)
    earlier = Workspace(holdout.earlier)
    searched = _search(champion, earlier, trials, seed)
    methods: dict[str, Callable[[Workspace], Forecaster]] = {
        "searched and fitted afresh": lambda work: fit(work, champion.name, searched, seed)
    }
    if any(has_parameters(member.model) for member in champion.members) and not champion.machines:
        methods["fine-tuned"] = lambda work: fine_tune(champion, work.recording, seed)
    comparisons = {name: holdout.compare(method(earlier)) for name, method in methods.items()}
    best, comparison = min(comparisons.items(), key=lambda pair: pair[1].difference.mean)
    return methods[best](Workspace(recording)) if comparison.difference.mean < 0 else None, best, comparison


def _after_drift(monitored: MonitoringResult) -> int:
    """A row late enough that a new model fitted before it has seen the plant as it now is."""
    if not monitored.drifted:
        return 0
    flagged = np.flatnonzero((monitored.flags["drifted"] == 0) & ~monitored.recording.stopped).max(initial=0)
    onset = flagged - ALARMS.drift_share * ALARMS.drift_rows
    return round(onset + ADAPTATION.learned_share * (len(monitored.times) - onset))


def _search(old: Forecaster, work: Workspace, trials: int, seed: int) -> Recipes:
    """For each member, the best of its present settings and `trials` Sobol points."""
    present = (member.recipe for member in old.members)
    settings = {recipe.name: asdict(recipe.settings) | {"trainer": asdict(recipe.trainer)} for recipe in present}
    for name in catalog.members([old.name]):
        try:
            space = default_space(work, name, recipes([old.name], settings))
        except StgraphError:  # it has nothing to tune
            continue
        own = {key if key.startswith(f"{name}.") else f"{name}.{key}": axis for key, axis in space.items()}
        search = Search(work, name, [old.name], settings, [[], *draw(own, "sobol", trials, seed)], seed)
        settings = with_overrides(settings, search.best(), name)
    return recipes([old.name], settings)


def fine_tune(old: Forecaster, recording: Recording, seed: int) -> Forecaster:
    """The old model, trained further on these rows, which give it new gains, intervals and normal operation.

    Its scaling and graph stay.
    """
    split = split_for(old, recording)
    training, validation = split.training, split.validation
    members = copy.deepcopy(old.members, {id(old.graph): old.graph})
    for member in (member for member in members if has_parameters(member.model)):
        first = member.recipe.trainer
        steps = max(1, round(ADAPTATION.steps * first.max_steps))
        gentle = replace(first, learning_rate=ADAPTATION.learning_rate * first.learning_rate, max_steps=steps)
        descend(member.model, training, old.regimes, gentle, seed, member.recipe.name, Checkpoint(), validation)
        member.model.eval()
    span = (min(old.trained_on[0], recording.times[0], key=lambda time: time.value), recording.times[-1])
    afresh = split_rows(split.recording, old.device)
    normal = NormalOperation.fit(afresh.recording, find_links(afresh))
    new = refit(replace(old, members=members, normal_operation=normal, trained_on=span, relative_mae=None), split)
    new = summarised(new, split.recording, split, errors=None)
    return with_soft_sensors(new, split) if old.soft_sensors else new
