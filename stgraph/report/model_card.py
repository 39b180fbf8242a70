"""A trained model as a notebook shows it."""

from stgraph import markup
from stgraph.errors import some
from stgraph.forecasting.forecaster import Forecaster
from stgraph.plant.fields import format_duration


def model_html(forecaster: Forecaster) -> str:
    plant, links, (first, last) = forecaster.plant, forecaster.graph.links, forecaster.trained_on
    declared = sum(link.declared for link in links)
    score = forecaster.relative_mae
    members = [
        (each.recipe.name, f"{weights.mean():.0%}", f"{each.model.learned_numbers():,}", each.steps, each.seconds)
        for each, weights in zip(forecaster.members, forecaster.weights, strict=True)
    ]
    return markup.card(
        f"Model {forecaster.name} of {plant.name}",
        f"Forecasts {some(plant.targets)} up to {format_duration(plant.horizon * plant.step)} ahead.",
        f"Trained on {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}, with {len(plant.sensors):,} sensors, "
        f"{declared:,} declared links and {len(links) - declared:,} found.",
        "" if score is None else f"On validation rows its error is {score:.3f} of the last value's.",
        markup.table(["member", "mean weight", "parameters", "steps", "seconds"], members, len(members)),
    )
