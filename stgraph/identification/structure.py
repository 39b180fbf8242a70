"""Choosing a Box-Jenkins model's terms and their orders, by score tests and stepwise selection."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from stgraph.arrays import Table
from stgraph.identification.box_jenkins import BoxJenkins, robust_variances
from stgraph.identification.matched_filter import MatchedFilter, dead_time_penalty
from stgraph.identification.term import TIME_CONSTANT, Schedule, Term
from stgraph.identification.transfer_function import TransferFunction, shift


@dataclass(frozen=True)
class StructureSettings:
    # In χ². A term is the best of many dead times and lags, so it needs more than a lone parameter does.
    shortlist: float = 9
    source: float = 12
    further_path: float = 17
    large: float = 100  # from which the quicker lags are tried as starts too
    order: float = 4
    schedule: tuple[float, float] = (13, 18)  # by the source's own setting, and by another's
    unsteady: float = 2.5  # so many times less is asked of it over blocks of time, since a true gain may vary
    paths: int = 3  # from one source; two of opposite signs give an inverse response
    slower: float = 3  # the second one's lag, in the longest dead times that it may have
    rounds: int = 3
    few: int = 3  # terms; in a model with no more, each change is fitted at once
    dead_times: tuple[int, ...] = (0, 1, 2, 3, 5, 8, 12, 20)  # where feedback hides the matched filter's peak
    starts: int = 3  # of those, how many are fitted
    slow: float = 40  # steps; a lag that is surely longer is tested for being an integrator
    levels_off: float = 25  # the χ² that shows it to be none, and that is asked of a lag that is
    unseen: float = 0.1  # longer than this share of a run
    varies: float = 0.15  # a smaller change of the gain over the usual readings is not worth a schedule


SETTINGS = StructureSettings()


@dataclass(frozen=True, eq=False)
class StructureSearch:
    matched_filter: MatchedFilter
    sources: list[int]
    suspects: Collection[int] = ()  # tested exactly, whatever the matched filter says
    regulators: Collection[int] = ()  # the controllers that hold this sensor
    feedforward: Collection[tuple[int, int]] = ()  # a control, and a disturbance that it offsets
    admits: Callable[[int], bool] = lambda source: True  # asked only of a source on the shortlist

    def first_order(self, model: BoxJenkins) -> BoxJenkins:
        """With a first-order term for each source that shows."""
        model = self._with_new_sources(model.fitted(), (), self.suspects)
        for pair in self.feedforward:
            model = model if {*pair} & {*sources_of(model)} else self._with_pair(model, *pair)
        return _pruned(model)

    def refined(self, model: BoxJenkins) -> BoxJenkins:
        """Each source is given the detail that it needs, which may bring weaker ones to light."""
        done, suspects = set[int](), self.suspects
        for _ in range(SETTINGS.rounds):
            fresh = [place for place, term in enumerate(model.terms) if term.source not in done]
            done.update(sources_of(model))
            for refine, place in product((self._second_order, self._further_path, self._integrating), fresh):
                model = refine(model, model.terms[place])
            model, suspects = _pruned(self._with_new_sources(model, done, suspects)), ()
            if done.issuperset(sources_of(model)):
                break
        for place in range(len(model.terms)):
            model = self._scheduled(model, model.terms[place])
        return model.fitted(closely=True)

    def _with_new_sources(self, model: BoxJenkins, tried: Collection[int], suspects: Collection[int]) -> BoxJenkins:
        before, taken = len(model.terms), {*tried, *sources_of(model)}
        matches = self.matched_filter.best(model, [source for source in self.sources if source not in taken])
        for score, peak in sorted(matches, key=lambda match: (match[1].source not in self.regulators, -match[0])):
            if peak.source in self.regulators and peak.source in suspects:
                model = self._with_regulator(model, peak)
                continue
            shortlisted = (score > SETTINGS.shortlist or peak.source in suspects) and self.admits(peak.source)
            if shortlisted and (found := self._best_path(model, peak, SETTINGS.source)):
                model = model.with_terms([*model.terms, found])
                model = model.fitted() if len(model.terms) <= SETTINGS.few else model
        return model.fitted() if len(model.terms) > max(before, SETTINGS.few) else model

    def _with_regulator(self, model: BoxJenkins, peak: Term) -> BoxJenkins:
        """A noise model alone can imitate the closed loop, which blinds the score test. So several are fitted."""
        terms, _, gains, scores = self._candidates(model, peak, SETTINGS.dead_times)
        starts = {terms[n].dynamics.dead_time: terms[n].changed(gain=gains[n]) for n in scores.argsort()}
        ranked = dict.fromkeys(terms[n].dynamics.dead_time for n in np.argsort(-scores))
        trials = (model.with_terms([*model.terms, starts[each]]).fitted() for each in list(ranked)[: SETTINGS.starts])
        best = min(trials, key=lambda trial: trial.cost)
        return best if best.cost < model.cost - SETTINGS.source else model

    def _with_pair(self, model: BoxJenkins, control: int, disturbance: int) -> BoxJenkins:
        """Each hides the other's effect, so the control is tested by the moves that the disturbance leaves."""
        (terms, own, *_), (others, theirs, *_) = (
            self._candidates(model, Term(model.data, each, TransferFunction(1, 1, 1)), SETTINGS.dead_times, least=1)
            for each in (control, disturbance)
        )
        slopes = np.einsum("ij,ij->i", own, theirs) / (np.einsum("ij,ij->i", theirs, theirs) + 1e-30)
        gains, scores = model.scores(own - slopes[:, None] * theirs)
        if scores[best := int(scores.argmax())] < SETTINGS.source:
            return model
        both = terms[best].changed(gain=gains[best]), others[best].changed(gain=-slopes[best] * gains[best])
        return _better(model, [*model.terms, *both], 2 * SETTINGS.source)

    def _best_path(self, model: BoxJenkins, peak: Term, needed: float) -> Term | None:
        """The best first-order term near the matched filter's `peak`, if it passes the score test."""
        known = [each for term in paths_of(model, peak.source) for each in (0, round(term.dynamics.dead_time))]
        terms, predictions, gains, scores = self._candidates(model, peak, known)
        penalties = dead_time_penalty(np.array([term.dynamics.dead_time for term in terms]))
        best = int((scores - penalties).argmax())
        needed += penalties[best]
        if scores[best] < needed or _robust_score(model, predictions[best], gains[best]) < needed:
            return None
        # Huber's weights hide the rows in which a large effect begins, and then the scores misjudge its lag.
        delay, large = terms[best].dynamics.dead_time, scores[best] > SETTINGS.large
        rivals = [n for n in range(best) if large and terms[n].dynamics.dead_time == delay]
        starts = [terms[n].changed(gain=gains[n]) for n in (best, *rivals)]
        return min(starts, key=lambda term: model.with_terms([*model.terms, term]).cost) if rivals else starts[0]

    def _candidates(
        self, model: BoxJenkins, peak: Term, more: Iterable[int], least: int = 0
    ) -> tuple[list[Term], Table, Table, Table]:
        """Terms with the peak's dead time or one of `more`; their predictions, gains and χ²."""
        tried = {int(peak.dynamics.dead_time), int(peak.dynamics.dead_time) - 1, *more}
        dead_times = sorted(
            {max(min(each, len(model.data) // 4), least, peak.source in model.delayed) for each in tried}
        )
        lags = [replace(peak, dynamics=lag) for lag in self.matched_filter.bank]
        terms = [lag.changed(dead_time=float(each)) for lag, each in product(lags, dead_times)]
        changes = [shift(lag.unit_changes, each, model.data.position) for lag, each in product(lags, dead_times)]
        predictions = model.predictions(terms, np.array(changes))
        return terms, predictions, *model.scores(predictions)

    def _further_path(self, model: BoxJenkins, term: Term) -> BoxJenkins:
        if len(paths_of(model, term.source)) >= SETTINGS.paths:
            return model
        longest = 2 * (term.dynamics.dead_time + term.dynamics.time_constant) + max(SETTINGS.dead_times)
        ((_, peak),) = self.matched_filter.best(model, [term.source], longest)
        if not (found := self._best_path(model, peak, SETTINGS.further_path)):
            return model
        trial = _better(model, [*model.terms, found], SETTINGS.further_path)
        slowest = max(path.dynamics.time_constant for path in paths_of(trial, term.source))
        # One that is far slower than the first cannot be told from a drift.
        if trial is model or slowest > SETTINGS.slower * (longest + 1):
            return model
        return self._further_path(trial, paths_of(trial, term.source)[0])

    def _second_order(self, model: BoxJenkins, term: Term) -> BoxJenkins:
        dynamics = term.dynamics
        if dynamics.inertia or dynamics.time_constant < 1:
            return model
        earlier = min(dynamics.dead_time - (term.source in model.delayed), 0.15 * dynamics.time_constant)
        trial = term.changed(inertia=0.15, dead_time=dynamics.dead_time - earlier)
        if model.scores(np.diff(model.predictions([term, trial]), axis=0))[1][0] < SETTINGS.order / 2:
            return model
        return _better(model, _swapped(model, term, trial), SETTINGS.order)

    def _integrating(self, model: BoxJenkins, term: Term) -> BoxJenkins:
        """An integrator, unless the data show the response levelling off."""
        dynamics = term.dynamics
        if dynamics.integrating or dynamics.time_constant < SETTINGS.slow or term is not _largest(model, term.source):
            return model
        lag = max(0.5, dynamics.inertia * dynamics.time_constant)
        ramp = TransferFunction(dynamics.gain / dynamics.time_constant, dynamics.dead_time, lag, integrating=True)
        place, unseen = model.places(term).start, dynamics.time_constant > SETTINGS.unseen * model.data.run_length
        if dynamics.gain**2 > SETTINGS.levels_off * model.covariance[place, place] and not unseen:
            return model
        spread = model.covariance[place + TIME_CONSTANT, place + TIME_CONSTANT] ** 0.5
        may_be_ordinary = dynamics.time_constant / (1 + 2 * spread) < SETTINGS.slow
        if may_be_ordinary and not unseen:
            return model
        allowed = SETTINGS.levels_off if unseen else SETTINGS.order
        return _better(model, _swapped(model, term, replace(term, dynamics=ramp)), -allowed)

    def _scheduled(self, model: BoxJenkins, term: Term) -> BoxJenkins:
        """A gain that varies with the source's own setting, or with another source's."""
        if term.schedule or term.dynamics.integrating or len(paths_of(model, term.source)) > 1:
            return model
        by = [
            each for each in dict.fromkeys([term.source, *sources_of(model)[: SETTINGS.few + 1]]) if _ranges(term, each)
        ]
        if not by:
            return model
        ends = [replace(term, schedule=Schedule(each, *end)) for each in by for end in ((1, 0), (0, 1))]
        plain, *predictions = model.predictions([term, *ends])
        changes = np.array(predictions) - plain
        tilts = changes[1::2] - changes[::2]
        slopes, scores = model.scores(tilts)
        best = int(scores.argmax())
        needed = SETTINGS.schedule[by[best] != term.source]
        if abs(slopes[best]) < SETTINGS.varies / 2 or _robust_score(model, tilts[best], slopes[best]) < needed:
            return model
        trial = replace(term, schedule=Schedule(by[best], -slopes[best], slopes[best]))
        return _better(model, _swapped(model, term, trial), needed)


def sources_of(model: BoxJenkins) -> list[int]:
    return list(dict.fromkeys(term.source for term in model.terms))


def paths_of(model: BoxJenkins, source: int) -> list[Term]:
    return [term for term in model.terms if term.source == source]


def _largest(model: BoxJenkins, source: int) -> Term:
    """Over the first steps of a response."""
    return max(paths_of(model, source), key=lambda term: abs(term.dynamics.step_response(100)[-1]))


def _ranges(term: Term, sensor: int) -> bool:
    return bool((np.diff(term.data.usual(sensor)) > 0).all())


def _robust_score(model: BoxJenkins, prediction: Table, weight: float) -> float:
    """The score test where the noise, or the effect itself, changes with time."""
    new = model.unexplained(prediction)
    influence = new * model.weights
    white, blocks = robust_variances(influence, model.errors - weight * new)
    return float(influence @ model.errors) ** 2 / (max(white, blocks / SETTINGS.unsteady) + 1e-300)


def _swapped(model: BoxJenkins, old: Term, new: Term) -> list[Term]:
    return [new if term is old else term for term in model.terms]


def _better(model: BoxJenkins, terms: list[Term], needed: float) -> BoxJenkins:
    trial = model.with_terms(terms).fitted()
    return trial if trial.cost < model.cost - needed else model


def _pruned(model: BoxJenkins) -> BoxJenkins:
    """Without the terms that later ones have made needless."""
    while True:
        trials = (_better(model, [t for t in model.terms if t is not weak], -SETTINGS.source) for weak in _weak(model))
        if (smaller := next((trial for trial in trials if trial is not model), None)) is None:
            return model
        model = smaller


def _weak(model: BoxJenkins) -> Iterator[Term]:
    """Those that the others' parameters could nearly make up for, weakest first."""
    scores = []
    for term in model.terms:
        # The Wald test of the gain, with the term's other parameters held.
        places = model.places(term)
        scores.append(term.dynamics.gain**2 * np.linalg.inv(model.covariance[places, places])[0, 0])
    return (model.terms[n] for n in np.argsort(scores) if scores[n] < SETTINGS.source)
