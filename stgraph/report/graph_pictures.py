"""The Matplotlib figures that `stgraph graph` saves in `pictures/`, for slides and documents."""

from matplotlib.figure import Figure

from stgraph.report.adjacency_section import AdjacencySection
from stgraph.report.colours import BLUE, FAINT
from stgraph.report.figures import HALF_WIDTH, PAGE_WIDTH, panels, styled, to_svg
from stgraph.report.heatmap import heatmap
from stgraph.report.labels import distinct_labels
from stgraph.report.response_curves import ResponseCurve

MOST_AT_HALF_WIDTH = 27  # sensors


def graph_pictures(adjacency: AdjacencySection, responses: list[ResponseCurve]) -> dict[str, str]:
    """SVG, by the names of the files."""
    plant, figures = adjacency.plant, {}
    size = (9.0, 8.2) if len(plant.sensors) > MOST_AT_HALF_WIDTH else (HALF_WIDTH, 4.6)
    for each in (adjacency.prior, *adjacency.shown, *adjacency.unchecked):
        figures[each.name] = heatmap(each.table, each.title, **each.scale, groups=plant.stages, size=size)
    if len(profiles := adjacency.profiles):
        size = (PAGE_WIDTH, 1.8 + 0.2 * len(profiles))
        figures["influence_by_lag"] = heatmap(profiles, "share of the peak", size=size, numbers=False, letters=60)
    if largest := [each for each in responses if each.largest]:
        figures["step_responses"] = _responses(
            largest, dict(zip(plant.sensors, distinct_labels(plant.sensors), strict=True))
        )
    return {name: to_svg(figure) for name, figure in figures.items()}


@styled()
def _responses(responses: list[ResponseCurve], labels: dict[str, str]) -> Figure:
    figure, plots = panels(len(responses), min(3, len(responses)), height=2.3)
    for axes, each in zip(plots, responses, strict=True):
        axes.fill_between(each.time, *each.values[1:], color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(each.time, each.values[0])
        axes.axhline(0, color=FAINT, linewidth=0.8)
        step = f"{each.time_unit} after {labels[each.control]} {each.move}"
        axes.set(title=labels[each.target], xlabel=step, ylabel=each.unit)
    return figure
