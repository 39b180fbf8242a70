"""What the settings cost: the plant file's `cost`, or today's prices in its place."""

import math
from collections.abc import Iterable, Mapping

from stgraph.errors import StgraphError, nearest, some
from stgraph.plant.plant import Plant

Prices = str | Iterable[str] | Mapping[str, float]
OBJECTIVES = ["cost"]


def parse_prices(minimise: str | None, prices: Prices | None) -> dict[str, float]:
    """From `SENSOR=PRICE`, several of those, or `{sensor: price}`."""
    if minimise not in (None, *OBJECTIVES):
        raise StgraphError(f"advice cannot minimise {minimise!r}; {nearest(str(minimise), OBJECTIVES)}")
    if prices and not minimise:
        raise StgraphError("prices are for the cheapest settings; add --minimise cost")
    texts = [prices] if isinstance(prices, str) else prices or []
    pairs = prices.items() if isinstance(prices, Mapping) else (text.rpartition("=")[::2] for text in texts)
    parsed: dict[str, float] = {}
    for name, given in pairs:
        try:
            price = float(given)
        except (TypeError, ValueError):
            price = math.nan
        if not (sensor := name.strip()) or not math.isfinite(price):
            text = f"{name}={given}".removeprefix("=")
            raise StgraphError(f"{text!r} is not a price; write SENSOR=PRICE, such as coal_rate=0.12")
        if parsed.setdefault(sensor, price) != price:
            raise StgraphError(f"{sensor!r} has two prices; give it one")
    return parsed


def unit_costs(plant: Plant, prices: Mapping[str, float]) -> dict[str, float]:
    """By control and target. Nothing says how the other sensors answer a move, so a cost on one is refused."""
    for name in prices:
        if name not in plant.position:
            raise StgraphError(
                f"{name!r} has a price, but is no sensor; {nearest(name, plant.controls + plant.targets)}"
            )
    costs = {name: cost for name in plant.sensors if (cost := prices.get(name, plant.details[name].cost))}
    if not costs:
        raise StgraphError(
            f"nothing in {plant.name} has a cost; give one with --price {plant.controls[0]}=PRICE, "
            "or as `cost` in the plant file"
        )
    if others := [name for name in costs if name not in (*plant.controls, *plant.targets)]:
        raise StgraphError(
            f"only a control's or a target's cost can be minimised, and {some(others)} is neither; "
            f"make it a target and train again, or leave it out with --price {others[0]}=0"
        )
    return costs
