"""Why a plan is as it is, in one sentence."""

import numpy as np

from stgraph.arrays import Table
from stgraph.control.goals import Goal
from stgraph.control.planner import Planner
from stgraph.errors import some
from stgraph.formatting import number, quantity
from stgraph.plant.plant import Plant

MOST_NAMED = 4
BECAUSE = ", because "  # between what to do and why


def reason(
    plant: Plant,
    goals: list[Goal],
    planner: Planner,
    settings: Table,
    saving: float | None,
    reached: bool,
    thrifty: bool,
) -> str:
    """`saving` is None unless the cost is minimised. A `thrifty` plan moves further for that than the goals need."""
    offsets = settings - planner.present
    if not offsets.any():
        return f"Hold{BECAUSE}{_for_holding(goals, planner, saving, reached)}."
    # The first move of each, which may come later in the plan.
    moves = offsets[(offsets != 0).argmax(axis=0), np.arange(offsets.shape[1])]
    actions = [
        f"{'raise' if move > 0 else 'lower'} {mv.name} {'later ' * (not first)}to "
        f"{quantity(now + move, plant.details[mv.name].unit)}"
        for mv, now, move, first in zip(planner.mvs, planner.present, moves, offsets[0], strict=True)
        if move
    ]
    action = _listed(actions)
    return f"{action[0].upper()}{action[1:]}{BECAUSE}{_for_moving(plant, goals, planner, moves, saving, thrifty)}."


def _for_holding(goals: list[Goal], planner: Planner, saving: float | None, reached: bool) -> str:
    unmet = [goal.sensor for goal, met in zip(goals, planner.met, strict=True) if not met]
    if not unmet:
        off = any(_side(goal, planner.readings[goal.sensor]) for goal in goals)
        stay = f"{_listed([goal.sensor for goal in goals])} should {'soon be back' if off else 'stay'} on goal"
        return stay + ", and no cheaper setting leaves enough margin" * (saving is not None)
    if reached:
        return f"{_listed(unmet)} should settle on goal without a move"
    harmless = " and harm no other" * (len(goals) > 1)
    return f"no move within the limits is sure to bring {_listed(unmet)} nearer to the goal{harmless}"


def _for_moving(
    plant: Plant, goals: list[Goal], planner: Planner, moves: Table, saving: float | None, thrifty: bool
) -> str:
    for each, now in zip(planner.mvs, planner.present, strict=True):
        if not each.allowed[0] <= now <= each.allowed[1]:
            return f"{each.name} stands outside its range of {' to '.join(map(number, each.allowed))}"
    gain = planner.gains.gain * planner.factors(moves)
    violation = planner.zones.violation(planner.held) / planner.error
    helped = (-violation * np.sign(moves @ gain)).max(axis=0)
    if saving and saving > 0 and (planner.met.all() or helped.max() <= 0):
        return f"the plan lowers the cost by {number(saving, digits=3)} and leaves a margin for error"
    place = int((helped if helped.max() > 0 else abs(violation).max(axis=0)).argmax())
    goal, mv = goals[place], planner.leading(place, moves)
    response, local = planner.gains.responses[mv][place], gain[mv, place]
    ahead = planner.held[int(np.nan_to_num(response.dead_time)) :, place]
    unit, per = (plant.details[name].unit for name in (goal.sensor, response.source))
    way = np.sign(moves[mv] * local) or -np.sign(violation[abs(violation[:, place]).argmax(), place])
    cause = without_a_move(goal, ahead, way, planner.error[place], unit)
    if way * _side(goal, reading := planner.readings[goal.sensor]) > 0:
        cause += f" (though it reads {number(reading)} now)"
    rest = "; the rest of the plan is for the cost" * thrifty
    if not local:
        return cause + rest
    radius = planner.gains.radius[mv, place] * local / response.gain
    return (
        f"{cause}, and each {per or 'unit'} more of {response.source} {'raises' if local > 0 else 'lowers'} it by "
        f"{number(abs(local), digits=3)} ± {quantity(radius, unit, 2)}{' a step' * response.integrating}{rest}"
    )


def without_a_move(goal: Goal, held: Table, way: float, error: float, unit: str) -> str:
    """What calls for a move that takes the sensor up (`way` is 1) or down (-1), given its forecast with none.

    That is where it settles; or else where it passes before that; or else that it comes too near to a limit.
    """
    settled, worst = (float(number(each)) for each in (held[-1], held[(way * held).argmin()]))
    start, against = f"{goal.sensor} would otherwise be at", f"against a goal of {goal}"
    if way * _side(goal, settled) < 0:
        return f"{start} {quantity(settled, unit)}, {against}"
    if _side(goal, worst):
        later = f" on its way to {number(settled)}" * (settled != worst)
        return f"{start} {quantity(worst, unit)}{later}, {against}"
    margin = f"too little margin in its goal of {goal} for a forecast error of ±{quantity(error, unit, 2)}"
    return f"{start} {quantity(worst, unit)}, which leaves {margin}"


def _side(goal: Goal, value: float) -> int:
    """1 over the goal, -1 under it, and 0 inside it or for no value."""
    return int(value > goal.high) - int(value < goal.low)


def _listed(names: list[str]) -> str:
    return (
        some(names, MOST_NAMED)
        if len(names) > MOST_NAMED
        else " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    )
