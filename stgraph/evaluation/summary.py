"""A benchmark's result in plain words."""

from dataclasses import dataclass, field
from itertools import takewhile

from stgraph.errors import some
from stgraph.evaluation.results import LAST, Results

CONDITIONS = {
    "recorded": "With the controls as recorded",
    "held": "With the controls held",
    "planned": "With the recorded controls as the plan of a forecast",
}


@dataclass(frozen=True)
class Winner:
    """Who wins under one treatment of the controls. `gain` is the share of the last value's error that it removes."""

    condition: str
    model: str
    gain: float
    significant: bool
    text: str
    tied: list[str] = field(default_factory=list)  # the next models, whose errors cannot be told from its own

    @property
    def outcome(self) -> str:
        return f"{self.model} ties with {some(self.tied)}" if self.tied else f"{self.model} wins"

    def leads(self, model: str) -> bool:
        return model in (self.model, *self.tied)


@dataclass(frozen=True)
class Summary:
    headline: str
    winners: list[Winner]
    caveats: list[str]

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"{each.condition}: {each.text}" for each in self.winners), *self.caveats])


def summarise(results: Results) -> Summary:
    winners = {mode: _winner(results, mode) for mode in results.modes}
    first = winners["recorded"]
    held, planned = winners.get("held", first), winners.get("planned", first)
    if first.gain <= 0:
        headline = "No model beats repeating the last value."
    elif not first.significant:
        headline = f"{first.model} comes first, but its lead over the last value could be chance."
    elif held.significant:
        headline = f"{first.outcome}, and really beats the last value."
        headline += f" With the controls held, {held.outcome}." * (not held.leads(first.model))
    else:
        headline = f"{first.outcome}, and really beats the last value if the coming controls are known. Without them, "
        headline += "the lead could be chance." if held.gain > 0 else "no model does."
    if first.significant and not planned.significant:
        headline += " Given as a plan, as `forecast` takes them, the controls leave no sure lead."
    elif first.significant and not planned.leads(first.model):
        headline += f" For plans, {planned.outcome}."
    return Summary(headline, list(winners.values()), _caveats(results))


def _winner(results: Results, mode: str) -> Winner:
    condition = CONDITIONS[mode] if len(results.modes) > 1 else "On the test rows"
    model, *others = results.ranking(mode)
    gap = results.difference(model, LAST, mode)
    if gap.mean >= 0:
        rivals = [rival for rival in results.ranking(mode) if rival != LAST]
        nearest = f" The nearest, {rivals[0]}, {_against_last(results, rivals[0], mode)}." if rivals else ""
        return Winner(condition, LAST, 0.0, False, f"nothing does better than the last value.{nearest}")
    chance = "which is more than chance" if gap.significant else "but too unevenly or briefly to rule out chance"
    text = f"{model} {_against_last(results, model, mode)}, {chance} ({format_p(gap.p)})."
    tied = takewhile(lambda rival: rival != LAST and not results.difference(model, rival, mode).significant, others)
    rivals = list(tied) if gap.significant else []
    steady = [rival for rival in others if results.difference(rival, LAST, mode).high < 0]
    if steady and not gap.significant:
        text += f" The smaller gain of {steady[0]} is more than chance."
    if rivals:
        text += f" It ties with {some(rivals)}: the test rows cannot tell them apart."
    if (overall := results.ranking()[0]) not in (model, LAST, *rivals):
        text += f" Here {overall} {_against_last(results, overall, mode)}."
    elif gap.significant and others and others[0] != LAST and not rivals:
        text += f" It is clearly ahead of {others[0]}."
    return Winner(condition, model, -gap.mean, gap.significant, text, rivals)


def _against_last(results: Results, model: str, mode: str) -> str:
    excess = results.difference(model, LAST, mode).mean
    if abs(excess) < 5e-4:
        return "errs as much as the last value"
    return f"errs {abs(excess):.1%} {'less' if excess < 0 else 'more'} than the last value"


def _caveats(results: Results) -> list[str]:
    board, sensors = results.leaderboard, results.by_sensor
    caveats = [f"{model} failed and has no score: {why}" for model, why in results.failures.items()]
    if cut_short := list(board["model"][board["hit_budget"]]):
        caveats.append(f"Stopped by the training budget, so may gain from more trainer.max_steps: {some(cut_short)}.")
    if unranked := list(sensors["sensor"][sensors["relative_mae"].isna()].unique()):
        caveats.append(f"Left out of the ranking, being constant or unmeasured in the test rows: {some(unranked)}.")
    return caveats


def format_p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
