"""The whole fit, from a recording to a trained model. Start reading at `fit`."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from stgraph import catalog
from stgraph.data.batch import PlantGraph
from stgraph.data.offsets import levelled
from stgraph.data.outages import without_outages
from stgraph.data.ranges import Ranges
from stgraph.data.recording import Recording
from stgraph.data.split import SCORED_WINDOWS, Split, split_rows, warn_of_unused
from stgraph.data.stoppages import find_stops
from stgraph.data.windows import Examples
from stgraph.errors import StgraphError
from stgraph.forecasting.blending import blend, in_use, is_large, member_names
from stgraph.forecasting.costly import early_validation, fit_learner_beside, is_costly, sparsely_scored
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.machines import learn_machines, opening_of
from stgraph.identification.free_response import fit_what_if
from stgraph.identification.identify import identify
from stgraph.identification.links import estimate_links
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.regimes import Regimes
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.progress import log
from stgraph.trained.calibration import calibrated
from stgraph.trained.overlap import fit_at_once
from stgraph.trained.soft_sensors import with_soft_sensors
from stgraph.trained.summaries import summarised
from stgraph.training.curves import Callback
from stgraph.training.devices import pick_device
from stgraph.training.member import Member, MemberFit
from stgraph.training.metrics import relative_mae
from stgraph.training.recipe import Recipe, Recipes, recipes

HARM = 1.2  # stops are left out if learning from them makes the error while the plant runs this many times larger

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Workspace:
    """The rows to learn from, and all that has been fitted to them so far, which later fits share.

    With a `folder`, the members' training is kept there as it goes, so that a killed fit resumes.
    """

    recording: Recording
    folder: Path | None = None
    validation_start: int | None = None
    callback: Callback | None = None  # is told each point of the members' loss curves
    splits: dict[torch.device, tuple[Recording, Split]] = field(default_factory=dict, repr=False)
    estimates: dict[tuple, Any] = field(default_factory=dict, repr=False)
    members: dict[tuple, MemberFit] = field(default_factory=dict, repr=False)

    def once(self, step: Callable[..., T], *inputs: Hashable) -> T:
        """`step(*inputs)`, unless an earlier fit has taken that step."""
        if (key := (step, *inputs)) not in self.estimates:
            self.estimates[key] = step(*inputs)
        return self.estimates[key]


def fit(work: Workspace, name: str, recipes: Recipes, seed: int = 0) -> Forecaster:
    """Fit the three parts of a trained model: the forecaster, the process model and the model of normal operation."""
    # 1. Split the rows into training and validation. `split` may hide sensors that `every_sensor` has.
    rows, every_sensor, split = _split(work, name, recipes)

    # 2. Find the links between the sensors and their lags, and the operating regimes, in the training rows.
    graph = work.once(find_links, split)
    regimes = work.once(find_regimes, split, graph)

    # 3. Fit the forecaster: train each member, and weigh them by their errors on the validation rows.
    blended_as = _blended_as(name, graph)
    fits = _member_fits(work, blended_as, recipes, split, seed)
    identification = partial(_identify, work, rows, split)
    fit_at_once(fits, identification)
    blended = blend(blended_as, [each.result() for each in fits], split)
    members = [each.result().member for each in fits[: len(blended.weights)]]
    for place in in_use(members, blended.weights):
        members[place] = fits[place].finished

    # 4. Identify the process model: how the targets answer the controls. A plan's forecast adds that to the members'.
    process_model = identification()
    linear, errors = None, blended.errors
    if process_model and any(member.model.uses_controls for member in members):
        linear = work.once(fit_what_if, graph, process_model, split.windows, split.training)
    what_if, quantiles = calibrated(linear, errors, blended.changes["held"][0], split)

    # 5. Learn normal operation, of every sensor.
    normal_operation = work.once(_learn_normal_operation, rows, every_sensor, work.once(find_links, every_sensor))

    forecaster = Forecaster(
        name=name,
        graph=graph,
        regimes=regimes,
        members=members,
        weights=blended.weights,
        quantiles=quantiles,
        process_model=process_model,
        what_if=what_if,
        normal_operation=normal_operation,
        trained_on=(rows.sorted_times[0], rows.sorted_times[-1]),
        opening=opening_of(work.recording),
        relative_mae=blended.relative_mae,
        machines=learn_machines(work.recording, rows, every_sensor, errors["recorded"]),
    )

    # 6. Let what learns online go through the last rows, so that it is ready for the next.
    online = fit_learner_beside(forecaster, split, blended.changes) if catalog.is_blend(blended_as) else None

    # 7. Fit a soft sensor for each target with horizon 0. A single model estimates those by itself.
    forecaster = with_soft_sensors(forecaster, split) if catalog.is_blend(name) else forecaster

    # 8. Summarise the rows and the validation errors, to tell later what has changed.
    return summarised(replace(forecaster, online=online), rows, split, errors["held"])


def member_fits(work: Workspace, name: str, recipes: Recipes, seed: int = 0, final: bool = True) -> list[MemberFit]:
    """Steps 1 and 2 of `fit`, and the jobs of step 3, not yet run: for workers to run ahead of it, or for a search."""
    *_, split = _split(work, name, recipes)
    return _member_fits(work, _blended_as(name, work.once(find_links, split)), recipes, split, seed, final)


def find_links(split: Split) -> PlantGraph:
    return PlantGraph(split.recording.plant, estimate_links(split.training_rows, split.scaler), split.scaler)


def find_regimes(split: Split, graph: PlantGraph) -> Regimes:
    return Regimes(graph).fit(split.training)


def _identify(work: Workspace, rows: Recording, split: Split) -> ProcessModel | None:
    return work.once(identify, work.once(levelled, rows, split.boundary)) if rows.plant.controls else None


def _blended_as(name: str, graph: PlantGraph) -> str:
    """Where soft sensors estimate every target, a blend needs one quick member, for the graph and for plans."""
    return "ridge" if catalog.is_blend(name) and not any(graph.plant.horizons.values()) else name


def _members(name: str, recipes: Recipes) -> list[Recipe]:
    return [recipes[member] for member in catalog.members([name])]


def _member_fits(
    work: Workspace, name: str, recipes: Recipes, split: Split, seed: int, final: bool = True
) -> list[MemberFit]:
    """On a large plant, the final fits of `auto`'s members are put off until it is known which are needed."""
    graph, put_off = work.once(find_links, split), catalog.members([catalog.AUTO]) if is_large(split) else []
    regimes, fits = work.once(find_regimes, split, graph), []
    for member in member_names(name, graph):
        at_once = final and member not in put_off
        new = MemberFit(recipes[member], split, graph, regimes, seed, work.folder, at_once, callback=work.callback)
        fits.append(work.members.setdefault((repr(new.recipe), split, seed, at_once), new))
    return fits


def _split(work: Workspace, name: str, recipes: Recipes) -> tuple[Recording, Split, Split]:
    """The rows without outages, their split, and that split with only the sensors that this model reads."""
    members = _members(name, recipes)
    keep, *others = {recipe.trainer.keep_sensors for recipe in members}
    if others:
        raise StgraphError(f"the members of {name} read the same sensors; set trainer.keep_sensors for all of them")
    device = pick_device(next(iter(recipes.values())).trainer.device)
    if device not in work.splits:
        start = early_validation(work.recording, members) if work.validation_start is None else work.validation_start
        work.splits[device] = _split_usable_rows(replace(work, validation_start=start), device)
    rows, split = work.splits[device]
    splits = [split, split]
    if keep is not None:
        from stgraph.identification.selection import select_sensors  # LightGBM is slow to import

        splits[1] = work.once(select_sensors, split, keep)
    if is_costly(members):
        splits = [work.once(sparsely_scored, each) for each in splits]
    return rows, splits[0], splits[1]


def _split_usable_rows(work: Workspace, device: torch.device) -> tuple[Recording, Split]:
    """The split also lacks the stops that the plant file does not mention, if they do harm. Some can be forecast."""
    rows, outages = without_outages(work.recording)
    for outage in outages:
        log.warning("%s", outage)
    split = split_rows(rows, device, work.validation_start)
    if stops := find_stops(rows):
        log.warning("%s", stops)
        with suppress(StgraphError):  # too few rows are left
            split = _better_while_running(work, split, split_rows(stops.left_out(rows), device, work.validation_start))
    warn_of_unused(split)
    return rows, split


def _better_while_running(work: Workspace, with_stops: Split, without: Split) -> Split:
    origins = without.everything.thinned(SCORED_WINDOWS).origins
    # A window that reaches back into a stop would tell against the model that sees it.
    origins = origins[origins - without.windows.run_start[origins] >= without.recording.plant.window]
    if not len(origins):
        return with_stops
    [ridge] = _member_fits(work, "ridge", recipes(["ridge"], {}), with_stops, seed=0)  # `auto` will want it too
    graph = PlantGraph(without.recording.plant, ridge.graph.links, without.scaler)
    other = MemberFit(ridge.recipe, without, graph, find_regimes(without, graph), seed=0)
    errors = {
        split: _error(member, Examples(split.windows, origins))
        for split, member in ((with_stops, ridge.finished), (without, other.run().member))
    }
    log.info("ridge while the plant runs: %.3f if it learns from the stops, %.3f if not", *errors.values())
    better = without if errors[with_stops] > HARM * errors[without] else with_stops
    if better is without:
        log.warning("the stops would spoil the forecasts of the running plant, so they are not learned from")
    return better


def _error(member: Member, examples: Examples) -> float:
    forecast = member.model.predict(examples)
    return relative_mae(forecast.cpu().numpy(), examples.labels.cpu().numpy(), examples.last.cpu().numpy())


def _learn_normal_operation(rows: Recording, split: Split, graph: PlantGraph) -> NormalOperation:
    """The ranges cover the stops even if the split does not, so that a later stop is not taken for a fault."""
    normal = NormalOperation.fit(split.recording, graph)
    return normal if split.recording is rows else replace(normal, ranges=Ranges.fit(rows))
