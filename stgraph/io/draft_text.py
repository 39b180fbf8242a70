"""A draft as the text of a commented plant file."""

from collections.abc import Iterator

from stgraph.errors import some
from stgraph.io.draft import Draft
from stgraph.plant.fields import format_duration
from stgraph.plant.names import printable
from stgraph.plant.stoppage import Stoppage
from stgraph.plant.writing import flow

WIDTH = 110


def draft_text(draft: Draft, name: str, stoppage: Stoppage | None) -> str:
    """`stoppage` is the rule to suggest, if the plant seems to stop."""
    parts = [_clock(draft, name), _roles(draft), _edges(draft), _sensors(draft)]
    parts += [_stopped(draft, stoppage), _data(draft)]
    return "\n\n".join(filter(None, map("\n".join, parts))) + "\n"


def _clock(draft: Draft, name: str) -> Iterator[str]:
    survey, (window, horizon) = draft.survey, draft.spans
    yield f"# A draft from {len(survey.table):,} rows. It runs as it is; correct its guesses, then run `stgraph check`."
    yield f"name: {flow(name)}"
    step = format_duration(survey.step)
    if survey.irregular:
        yield f"step: event  # rows come at uneven times, usually {step} apart; each is one step"
    elif survey.lengthened:
        yield f"step: {step}  # rows are averaged, since at their own pace they would be too many"
    elif survey.clock:
        yield f"step: {step}  # the usual time between rows; a longer step averages them"
    else:
        yield f"step: {step}  # the data has no clock, so each row is one step; put the true time between rows here"
    yield f"window: {window}  # how many steps a model looks back; a duration will do too"
    yield f"horizon: {horizon}  # how many steps it forecasts"


def _roles(draft: Draft) -> Iterator[str]:
    yield "# Sensors by place, guessed from how the tags start. A column that is not named is ignored; * matches."
    yield "stages:"
    for stage, tags in draft.stages.items():
        yield from _listed(f"  {flow(stage)}", tags)
    if draft.set_aside:
        yield "# Set aside:"
        yield from (printable(f"#   {tag} {reason}") for tag, reason in draft.set_aside.items())
    if draft.relations:
        yield "# These seem to be computed from other columns:"
        yield from (printable(f"#   {relation.column} is {relation}") for relation in draft.relations)
    yield ""
    yield "# Forecast and scored." + ("" if draft.asked_for else " A guess: name what you care about.")
    yield from _listed("targets", draft.targets)
    yield "# What operators set. Models are shown its future, so never list a measured result here."
    if draft.controls:
        yield "# These are named like setpoints, or they jump and other tags follow."
    yield from _listed("controls", draft.controls)
    if draft.possible_controls:
        need = "" if draft.controls else "Advice needs controls. "
        yield f"# {need}A measured flow or speed may stand in for its setpoint; perhaps these:"
        yield from (f"# {line}" for line in _listed("controls", draft.controls + draft.possible_controls))
    if draft.possibly_known:
        yield "# Known over the horizon, but not yours to move; perhaps these:"
        yield from (f"# {line}" for line in _listed("known", draft.possibly_known))


def _edges(draft: Draft) -> Iterator[str]:
    target = draft.targets[0]
    source = next((tag for tag in [*draft.controls, *draft.sensors] if tag != target), None)
    if source is not None:
        yield "# What acts on what, between sensors or whole stages. Give the lag where you know it, such as 4min."
        yield "# edges:"
        yield f"#   - {flow({'from': source, 'to': target, 'lag': 'unknown'})}"


def _sensors(draft: Draft) -> Iterator[str]:
    yield "# Detail by sensor, stage or pattern: valid: [0, 100], missing: -9999, delay: 40min, hampel: 5, frozen: 1h."
    details = {tag: detail for tag in draft.sensors if (detail := draft.detail(tag))}
    yield "sensors:" if details else "# sensors:"
    for tag, detail in details.items():
        lab = "  # if it comes from a lab, add its delay" if detail.keys() & {"held", "fill"} else ""
        lab += "; if operators set it, it is a control" if "held" in detail else ""
        yield f"  {flow(tag)}: {flow(detail)}{lab}"
    if not details:
        yield f"#   {flow(draft.targets[0])}: {{hampel: 5}}"


def _stopped(draft: Draft, rule: Stoppage | None) -> Iterator[str]:
    if rule:
        condition = {"when": rule.when, "below": rule.below, "blank": rule.blank, "restart": draft.spans[1]}
        yield "# The plant seems to stop when this tag is low. To leave those rows and the restart out:"
        yield f"# stopped: {flow(condition)}"


def _data(draft: Draft) -> Iterator[str]:
    if draft.survey.settings:
        yield "# How the files are read."
        yield "data:"
        for key, value in draft.survey.settings.items():
            machines = draft.survey.machine if key == "fleet" else None
            note = "" if machines is None else f"  # one model learns from {some(machines.categories, 6)}"
            yield f"  {key}: {flow(value)}{printable(note)}"


def _listed(key: str, names: list[str]) -> Iterator[str]:
    line = f"{key}: ["
    for place, name in enumerate(map(flow, names)):
        if place and len(line) + len(name) > WIDTH:
            yield line.rstrip()
            line = "    "
        line += f"{name}, "
    yield line.removesuffix(", ") + "]"
