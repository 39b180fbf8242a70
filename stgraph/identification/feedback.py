"""Finding the readings that each control follows, and what it may have known when it moved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stgraph.arrays import Rows, Table
from stgraph.identification.box_jenkins import BoxJenkins, solve_normal_equations
from stgraph.identification.estimation_data import EstimationData
from stgraph.identification.noise_model import autoregressive_basis
from stgraph.identification.pid_law import SETTINGS as PID
from stgraph.identification.pid_law import PidLaw, deviation, might_follow, pid_law
from stgraph.identification.transfer_function import TransferFunction, shift


@dataclass(frozen=True)
class FeedbackSettings:
    suspected: float = 3.3  # the z-score from which a fit allows for feedback
    found: float = 4.5  # and that from which it is reported; both rise with the number of pairs tried
    same_row: float = 2.5  # that which shows a control and a reading to be linked within a row
    shortlist: int = 3  # sensors for each control, by each of three quick tests
    most: int = 2  # sensors that one control is taken to follow
    tight: float = 0.45  # the share of the moves that a PID law explains
    tracks: float = 0.3  # a reading this close to a stepped one, beside their spread, has that as its setpoint


SETTINGS = FeedbackSettings()


@dataclass(frozen=True, eq=False)
class ControlLaw:
    """How an operator or a controller moves one control."""

    data: EstimationData
    control: int
    actions: dict[int, int]  # the way that it moves when each sensor that it follows rises, the clearest first
    pid: PidLaw
    setpoint: int | None
    declared: bool
    found: bool  # and not only suspected
    answering: tuple[bool, bool] = (True, True)  # whether small and large `innovations` may answer their own row
    within_step: bool = False  # whether one clearly does

    @property
    def sensors(self) -> list[int]:
        return list(self.actions)

    @property
    def excited(self) -> bool:
        return self.pid.excited or bool(self._ordered)

    @property
    def action_is_known(self) -> bool:
        """From the controller's law or from its answer to the setpoint, and not from a fit of the plant."""
        return bool(self.pid.action or self._ordered)

    @cached_property
    def _ordered(self) -> int:
        """The way that it moves when its setpoint is raised; 0 if that is not logged, or never changed."""
        if self.setpoint is None:
            return 0
        moves = self.data.moves[self.control]
        return int(np.sign(self.data.moves[self.setpoint] @ (moves + np.roll(moves, -1))))

    def regulates(self, sensor: int) -> bool:
        """As a controller does, in nearly every row."""
        return self.found and self.sensors[0] == sensor and self.data.is_automatic(self.control)

    def holds(self, sensor: int) -> bool:
        """So tightly that much of its movement is the sensor's disturbance."""
        return self.regulates(sensor) and self.pid.explained > SETTINGS.tight

    @cached_property
    def _split(self) -> tuple[Table, Table]:
        """The part of the moves that the past predicts, and the part that neither it nor the setpoint does."""
        data, moves = self.data, self.data.moves[self.control]
        setpoint = [] if self.setpoint is None else [self.setpoint]
        past = np.vstack([_past(data, each) for each in (self.control, *self.sensors, *setpoint)])
        regressors = np.vstack([past, data.moves[setpoint], np.ones(len(data))])
        weights = _least_squares(regressors, moves)
        return weights[: len(past)] @ past, moves - weights @ regressors

    @property
    def expected(self) -> Table:
        return self._split[0]

    @cached_property
    def innovations(self) -> Table:
        """The small ones and the large ones."""
        news = self._split[1]
        large = (abs(news) > PID.large * deviation(abs(news))) & self.data.is_automatic(self.control)
        return np.array([news * ~large, news * large])

    @property
    def reactions(self) -> Table:
        """The part of each move that may answer the row that it is in."""
        return np.array(self.answering) @ self.innovations

    @property
    def hides_same_row(self) -> bool:
        """Whether no move at all shows what the control does within a row."""
        return not self._ordered and not self.innovations[~np.array(self.answering)].any()

    def judged(self, models: dict[int, BoxJenkins]) -> Self:
        """Given models of the followed sensors that have taken no effect within a row.

        Within a row, a plant takes the reading the way of its gain, and negative feedback does the opposite.
        """
        actions, scores = self.actions | ({self.sensors[0]: -self._ordered} if self._ordered else {}), []
        for sensor in filter(models.__contains__, self.sensors):
            model, by_law = models[sensor], self.action_is_known and sensor == self.sensors[0]
            gain = sum(term.dynamics.gain for term in model.terms if term.source == self.control)
            way = int(np.sign(gain)) if gain and not by_law else -actions[sensor]
            scores.append(way * _z_scores(self.innovations[:, model.output.rows], model.weights * model.errors))
            if scores[-1].min() < -SETTINGS.same_row:
                actions[sensor] = -way  # the rows after may show only how it takes back its answer to noise
        if not scores:
            return self
        small, large = (np.min(scores, axis=0) < -SETTINGS.same_row).tolist()
        acts = np.max(scores, axis=0)[0] > SETTINGS.same_row
        answering = small or bool(self.pid.action and not acts), large
        return replace(self, actions=actions, answering=answering, within_step=small or large)


def control_laws(data: EstimationData, controls: list[int]) -> dict[int, ControlLaw]:
    """Of the controls that follow a reading.

    A reading must improve the prediction of the moves from their own past (Granger, 1969). A controller's own past
    can hold all that the reading does, so its law is looked for as well.
    """
    plant = data.plant
    sensors = np.flatnonzero(data.moves.any(axis=1) & ~np.isin(plant.sensors, plant.controls))
    if not len(sensors):
        return {}
    chance = max(0.0, np.sqrt(2 * np.log(len(sensors) * len(controls) + 1)) - 2) / 2
    tables = data.moves[sensors], shift(data.moves[sensors], 1, data.position), _before(data, sensors)
    quick_views = [(single := each.astype(np.float32), single**2) for each in tables]
    laws = {}
    for control in controls:
        loops = [loop for loop in plant.loops if loop.output == plant.sensors[control]]
        declared = [plant.position[loop.measured] for loop in loops]
        past = _past(data, control)
        moves = _residuals(past, data.moves[control]).astype(np.float32)
        quick = (abs(view @ moves) / np.sqrt(squares @ moves**2 + 1e-30) for view, squares in quick_views)
        shortlist = {
            *declared,
            *(n for each in quick for n in sensors[np.argsort(-each)[: SETTINGS.shortlist]].tolist()),
        }
        pids = {sensor: pid_law(data, control, sensor) for sensor in shortlist if might_follow(data, control, sensor)}
        by_law = sorted((each for each in pids if pids[each].action), key=lambda each: -pids[each].explained)
        scores = _granger(data, control, past, sorted(shortlist), declared or by_law[:1], SETTINGS.suspected + chance)
        if not scores:
            continue
        named = [plant.position[loop.setpoint] for loop in loops if loop.setpoint]
        setpoints = named or [each for sensor in scores for each in _setpoints_of(data, sensor, control)]
        scores = {sensor: score for sensor, score in scores.items() if sensor not in setpoints}
        first, score = next(iter(scores.items()))
        pids |= {sensor: pid_law(data, control, sensor) for sensor in scores if sensor not in pids}
        laws[control] = ControlLaw(
            data,
            control,
            {sensor: pids[sensor].action or int(np.sign(each)) for sensor, each in scores.items()},
            pids[first],
            next(iter(setpoints), None),
            bool(declared),
            bool(declared or by_law or abs(score) > SETTINGS.found + chance),
        )
    return laws


def _granger(
    data: EstimationData, control: int, past: Table, sensors: list[int], given: list[int], needed: float
) -> dict[int, float]:
    """The `given` sensors and those that pass, each with its z-score.

    Selection is forward, so that a sensor which only resembles the one that is followed is left out.
    """
    views, taken = {each: _views(data, each) for each in sensors}, dict[int, float]()
    weights = _calm(data, control)
    while views and len(taken) < max(SETTINGS.most, len(given)):
        moves, *left = _residuals(past, np.vstack([data.moves[control], *views.values()]), weights)
        if data.is_automatic(control):
            moves = moves.clip(*np.array([-1, 1]) * PID.large * deviation(abs(moves)))
        table = _z_scores(np.array(left), moves).reshape(len(views), -1)
        scores = {sensor: float(row[abs(row).argmax()]) for sensor, row in zip(views, table, strict=True)}
        best = max(scores, key=lambda each: (each in given, abs(scores[each])))
        if best not in given and abs(scores[best]) < needed:
            break
        taken[best], past = scores[best], np.vstack([past, views.pop(best)])
    return taken


def _calm(data: EstimationData, control: int) -> Table:
    """Row weights. A controller's moves after a setpoint change would drown its answers to the reading."""
    if not data.is_automatic(control):
        return np.ones(len(data))
    recent = TransferFunction(1, 0, 5).lagged(shift(data.moves[control], 1, data.position) ** 2, data.position)
    return 1 / np.sqrt(1 + recent / (np.median(recent) + 1e-3 * recent.mean()))


def _setpoints_of(data: EstimationData, sensor: int, control: int) -> Iterator[int]:
    levels, centre, spread = data.levels, data.scaler.centre, data.scaler.spread
    reading = centre[sensor] + spread[sensor] * levels[sensor]
    for other in np.flatnonzero(abs(centre - centre[sensor]) < SETTINGS.tracks * spread).tolist():
        apart = np.median(abs(centre[other] + spread[other] * levels[other] - reading))
        stepped = np.count_nonzero(data.moves[other]) < 0.1 * np.count_nonzero(data.moves[sensor])
        if other != control and stepped and apart < SETTINGS.tracks * spread[other]:
            yield other


def _before(data: EstimationData, sensors: int | Rows) -> Table:
    return data.levels[sensors] - data.moves[sensors]


def _past(data: EstimationData, sensor: int) -> Table:
    return autoregressive_basis(len(data)).past(data.moves[sensor], _before(data, sensor))


def _views(data: EstimationData, sensor: int) -> Table:
    """What may be reacted to: the reading, its recent mean, and its rise over one row and over several."""
    rises = shift(data.moves[sensor], 1, data.position)
    smooth = TransferFunction(1, 0, 4).lagged(rises, data.position)
    return np.array([_before(data, sensor), _before(data, sensor) - 3.5 * smooth, rises, smooth])


def _residuals(regressors: Table, values: Table, weights: Table | float = 1.0) -> Table:
    """Of least squares with a constant, times the rows' weights."""
    regressors, values = np.vstack([regressors, np.ones(values.shape[-1])]) * weights, values * weights
    return values - _least_squares(regressors, values).T @ regressors


def _least_squares(regressors: Table, values: Table) -> Table:
    return solve_normal_equations(regressors @ regressors.T, regressors @ values.T)


def _z_scores(readings: Table, moves: Table) -> Table:
    """Of each correlation. They hold also where the variance changes."""
    return readings @ moves / np.sqrt(readings**2 @ moves**2 + 1e-6 * (moves @ moves) / len(moves) + 1e-30)
