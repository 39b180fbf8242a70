"""Finding the readings that each control follows, also where it does so within a step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stgraph.arrays import Table
from stgraph.identification.estimation_data import EstimationData
from stgraph.identification.noise_model import autoregressive_basis
from stgraph.identification.transfer_function import TransferFunction, shift
from stgraph.linear.robust import cauchy_regression


@dataclass(frozen=True)
class FeedbackSettings:
    suspected: float = 3.3  # the z-score from which a fit allows for feedback
    found: float = 4.5  # and that from which it is reported; both rise with the number of pairs tried
    shortlist: int = 4  # sensors for each control, by each of two quick tests
    most: int = 3  # sensors that one control is taken to follow
    explained: float = 0.6  # the share of a control's usual moves that a PID law must explain
    large: float = 4.5  # robust deviations; such a move is no answer to noise
    tracks: float = 0.3  # a reading that stays this close to a stepped one, beside their spread, has it as its setpoint


SETTINGS = FeedbackSettings()


@dataclass(frozen=True)
class Reaction:
    sensor: int
    score: float  # as a z-score, whose sign is the way that the control moves when the reading rises
    law: float = 0.0  # the share of the usual moves that a PID law on it explains
    declared: bool = False


@dataclass(frozen=True, eq=False)
class ControlLaw:
    """How an operator or a controller moves one control."""

    data: EstimationData
    control: int
    reactions: list[Reaction]  # the clearest first
    setpoint: int | None
    found: bool  # and not only suspected

    @cached_property
    def innovations(self) -> list[Table]:
        """The moves that neither the past nor the setpoint predict. A controller's are split into small and large."""
        data, basis = self.data, autoregressive_basis(len(self.data))
        read = [each.sensor for each in self.reactions] + [self.setpoint] * (self.setpoint is not None)
        regressors = [_own_past(data, self.control)]
        regressors += [np.vstack([basis.past(data.moves[each]), _before(data, each)]) for each in read]
        if self.setpoint is not None:
            regressors.append(data.moves[self.setpoint][None])
        news = _residuals(np.vstack(regressors), data.moves[self.control])
        if not data.is_automatic(self.control):
            return [news]
        large = abs(news) > SETTINGS.large * _deviation(abs(news))
        return [news * ~large, news * large]


def control_laws(data: EstimationData, controls: list[int]) -> dict[int, ControlLaw]:
    """Of the controls that follow a reading.

    A reading must improve the prediction of the moves from their own past (Granger, 1969). A controller's own past
    can hold all that the reading does, so its law is looked for as well.
    """
    plant = data.plant
    sensors = np.array(
        [n for n, name in enumerate(plant.sensors) if name not in plant.controls and data.moves[n].any()]
    )
    if not len(sensors):
        return {}
    tried = max(0.0, np.sqrt(2 * np.log(len(sensors) * len(controls) + 1)) - 2) / 2
    recent = shift(data.moves[sensors], 1, data.position).astype(np.float32)
    levels = _before(data, sensors).astype(np.float32)
    laws = {}
    for control in controls:
        loops = [loop for loop in plant.loops if loop.output == plant.sensors[control]]
        declared = [plant.position[loop.measured] for loop in loops]
        past = _own_past(data, control)
        moves = _residuals(past, data.moves[control])
        quick = (abs(_z_scores(each, moves.astype(np.float32))) for each in (recent, levels))
        shortlist = {*declared, *(int(n) for each in quick for n in sensors[np.argsort(-each)[: SETTINGS.shortlist]])}
        reactions = _reactions(data, control, past, sorted(shortlist), declared, SETTINGS.suspected + tried)
        if reactions:
            first = reactions[0]
            named = [plant.position[loop.setpoint] for loop in loops if loop.setpoint]
            setpoint = named[0] if named else _setpoint_of(data, first.sensor, control)
            found = bool(first.declared or first.law or abs(first.score) > SETTINGS.found + tried)
            laws[control] = ControlLaw(data, control, reactions, setpoint, found)
    return laws


def _reactions(
    data: EstimationData, control: int, past: Table, sensors: list[int], declared: list[int], needed: float
) -> list[Reaction]:
    """By forward selection, so that a sensor which only resembles the one that is followed is left out."""
    views, laws = (
        {each: _views(data, each) for each in sensors},
        {each: _pid_law(data, control, each) for each in sensors},
    )
    taken: list[Reaction] = []
    while views and len(taken) < SETTINGS.most:
        moves, *left = _residuals(past, np.vstack([data.moves[control], *views.values()]))
        scores = _z_scores(np.array(left), moves).reshape(len(views), -1)
        clearest = np.take_along_axis(scores, abs(scores).argmax(axis=1)[:, None], 1)[:, 0]
        found = [
            Reaction(each, np.copysign(score, laws[each] or score), abs(laws[each]), each in declared)
            for each, score in zip(views, clearest.tolist(), strict=True)
        ]
        best = max(found, key=lambda each: (each.declared, each.law * (not taken), abs(each.score)))
        if not (best.declared or (best.law and not taken) or abs(best.score) > needed):
            break
        taken.append(best)
        past = np.vstack([past, views.pop(best.sensor)])
    return taken


def _pid_law(data: EstimationData, control: int, sensor: int) -> float:
    """The share of the usual moves that the law explains, with the sign of its action; 0 if it does not hold.

    Differenced once more, the law holds between changes of a setpoint that is not logged:
    Δ²u = q₀ Δy + q₁ Δy(t-1) + q₂ Δy(t-2). A plant's response, turned round, has Δu and not Δ²u on the left.
    """
    if not data.is_automatic(control):
        return 0.0
    moves, before = data.moves[control], shift(data.moves[control], 1, data.position)
    readings = [shift(data.moves[sensor], lag, data.position) for lag in range(3)]
    weights, left = cauchy_regression(np.array([before, *readings]).T, moves, _deviation, fits=6, ridge=1e-12)
    explained = 1 - (left / _deviation(abs(_residuals(before[None], moves)))) ** 2
    action = weights[1:][abs(weights[1:]) > 0.3 * abs(weights[1:]).max()]
    return float(np.copysign(explained, action[0])) if explained > SETTINGS.explained and weights[0] > 0.6 else 0.0


def _setpoint_of(data: EstimationData, sensor: int, control: int) -> int | None:
    values, scaler = data.levels, data.scaler
    reading = scaler.centre[sensor] + scaler.spread[sensor] * values[sensor]
    for other in np.flatnonzero(abs(scaler.centre - scaler.centre[sensor]) < SETTINGS.tracks * scaler.spread).tolist():
        apart = np.median(abs(scaler.centre[other] + scaler.spread[other] * values[other] - reading))
        stepped = np.count_nonzero(data.moves[other]) < 0.1 * np.count_nonzero(data.moves[sensor])
        if other != control and stepped and apart < SETTINGS.tracks * scaler.spread[other]:
            return other
    return None


def _before(data: EstimationData, sensors: int | np.ndarray) -> Table:
    return data.levels[sensors] - data.moves[sensors]


def _own_past(data: EstimationData, control: int) -> Table:
    return np.vstack([autoregressive_basis(len(data)).past(data.moves[control]), _before(data, control)])


def _views(data: EstimationData, sensor: int) -> Table:
    """What may be reacted to: the reading, its recent mean, and its rise over one row and over several."""
    rises = shift(data.moves[sensor], 1, data.position)
    smooth = TransferFunction(1, 0, 4).lagged(rises, data.position)
    return np.array([_before(data, sensor), _before(data, sensor) - 3.5 * smooth, rises, smooth])


def _residuals(regressors: Table, values: Table) -> Table:
    regressors, values = (each - each.mean(axis=-1, keepdims=True) for each in (regressors, values))
    gram = regressors @ regressors.T
    return (
        values - np.linalg.solve(gram + np.diag(1e-9 * gram.diagonal() + 1e-12), regressors @ values.T).T @ regressors
    )


def _z_scores(readings: Table, moves: Table) -> Table:
    """Of each correlation. They hold also where the variance changes."""
    return readings @ moves / np.sqrt(readings**2 @ moves**2 + 1e-6 * (moves @ moves) / len(moves) + 1e-30)


def _deviation(sizes: Table) -> float:
    return float(1.48 * np.median(sizes) + 1e-3 * sizes.mean() + 1e-12)
