"""What the graph's page opens with: how large the model's error is, what drives the targets, and what to do next."""

from collections.abc import Iterator

from stgraph.data.windows import steps_ahead
from stgraph.errors import some
from stgraph.forecasting.forecaster import Forecaster
from stgraph.formatting import count, quantity
from stgraph.identification.response import IDENTIFIED, NOT_IDENTIFIED
from stgraph.interpret.evidence import BACKWARDS, DIFFERENT_LAG, MEASURED, NEW
from stgraph.report.graph_text import OTHER_SIGN, Findings
from stgraph.report.horizon_forecasts import lead
from stgraph.report.page import Answers, Linked
from stgraph.report.tables import rows_with

MOST_TARGETS = 5


def graph_headline(findings: Findings) -> str:
    statuses, edges = [each.status for each in findings.process.responses], findings.edges
    shown = f"The data shows {count(int(edges.verdict.isin(MEASURED).sum()), 'edge')} with a lag and a sign"
    return (
        shown
        + f", and identifies {statuses.count(IDENTIFIED):,} of {count(len(statuses), 'gain')}" * bool(statuses)
        + "."
    )


def graph_answers(forecaster: Forecaster, findings: Findings) -> Answers:
    return {
        f"How large is {forecaster.name}'s error?": list(_sizes(forecaster)),
        "What drives the targets?": list(_drivers(findings)),
        "What next?": list(_advice(findings)),
    }


def _sizes(forecaster: Forecaster) -> Iterator[str]:
    plant, widths = forecaster.plant, forecaster.quantiles["held"].half_width
    furthest = steps_ahead(plant).argmax(axis=0)
    yield "On its validation rows, 9 forecasts in 10 were within:"
    for place, target in [each for each in enumerate(plant.targets) if plant.is_amount(each[1])][:MOST_TARGETS]:
        width = quantity(widths[furthest[place], place], plant.details[target].unit, 3)
        yield f"{target}: ±{width}, {lead(plant, target)}."
    if (score := forecaster.relative_mae) is not None:
        yield f"Over {count(len(plant.targets), 'target')}, it has {score:.0%} of the last value's error."
        if score >= 1:
            yield "So do not act on its forecasts."


def _drivers(findings: Findings) -> Iterator[str | Linked]:
    targets = findings.process.plant.targets
    known = {target: text for target in targets if (text := findings.strongest(target))}
    for target, text in list(known.items())[:MOST_TARGETS]:
        yield Linked(f"{target} {text}.", rows_with("drivers", target))
    if len(known) > MOST_TARGETS:
        yield Linked(f"And {count(len(known) - MOST_TARGETS, 'more target')}.", "#findings")
    if unknown := [target for target in targets if target not in known]:
        yield f"No driver of {some(unknown, 3)} shows clearly."


def _advice(findings: Findings) -> Iterator[str | Linked]:
    process, verdicts = findings.process, findings.edges.verdict.value_counts()
    if missing := sum(each.status == NOT_IDENTIFIED for each in process.responses):
        remedy = f" Step tests of {some(process.step_tests, 3)} would show them." * bool(process.step_tests)
        yield Linked(
            f"Do not act on the {count(missing, 'gain')} that the data cannot tell.{remedy}",
            rows_with("gains", NOT_IDENTIFIED),
        )
    changes = {
        DIFFERENT_LAG: ("measured", "Check {} with a different lag in the data."),
        NEW: ("measured", "Check {} that the plant file lacks."),
        BACKWARDS: ("others", "Check {} that may be declared backwards."),
    }
    found = [verdict for verdict in changes if verdict in verdicts]
    for verdict in found:
        table, text = changes[verdict]
        yield Linked(text.format(count(verdicts[verdict], "edge")), rows_with(table, verdict))
    if found:
        yield "If you agree, train with `plant.revised.yaml`."
    if opposed := findings.remarks.get(OTHER_SIGN):
        yield Linked(f"Check the sign of {count(len(opposed), 'edge')}: the data shows the other one.", "#findings")
    if not found and not opposed:
        yield "The data speaks against nothing in the plant file."
    if any(each.status == IDENTIFIED for each in process.responses):
        yield "Ask for setpoints with `stgraph advise`."
