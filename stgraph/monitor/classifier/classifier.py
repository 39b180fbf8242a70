"""A fitted classifier: the same answer for a row of a file and for the newest row of a stream."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stgraph.arrays import Rows, Table
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.monitor.classifier.deviations import SetpointModel
from stgraph.monitor.classifier.ensemble import Ensemble
from stgraph.monitor.classifier.frames import Frames, WindowSet
from stgraph.monitor.classifier.network import HybridLSTM
from stgraph.plant.fields import format_duration
from stgraph.plant.plant import Plant


@dataclass(frozen=True, eq=False)
class Classifier:
    plant: Plant
    classes: list[str]  # normal operation comes first
    model_labelled: bool  # it learned from labels that the program made
    window: int
    normal: SetpointModel
    sensors: Rows  # those that the model reads
    model: Ensemble | HybridLSTM
    tested: list[list[int]] = field(default_factory=list)  # test windows, by label and by predicted class

    @cached_property
    def lookback(self) -> int:
        """No earlier row changes an answer."""
        return self.window + self.normal.reach(self.plant)

    @property
    def confusion(self) -> pd.DataFrame:
        return pd.DataFrame(
            self.tested, pd.Index(self.classes, name="label"), pd.Index(self.classes, name="classified as")
        )

    def check(self, plant: Plant) -> None:
        """Refuse another model's plant unless its recordings can be classified."""
        if plant.file.step != self.plant.file.step:
            ours, theirs = (format_duration(each.step) for each in (self.plant, plant))
            raise StgraphError(f"the classifier has a step of {ours} and the model one of {theirs}; they must agree")
        needed = [self.plant.sensors[column] for column in (*self.sensors, *self.normal.controls)]
        if absent := [sensor for sensor in needed if sensor not in plant.position]:
            raise StgraphError(f"the classifier reads {absent[0]!r}, which the plant {plant.name!r} does not have")
        for sensor in needed:
            numbers, others = (each.details[sensor].states or {} for each in (self.plant, plant))
            if any(numbers.get(state, number) != number for state, number in others.items()):
                raise StgraphError(f"the classifier and the model number {sensor!r} differently; give it `states`")

    def frames(self, recording: Recording) -> Frames:
        if recording.plant is not self.plant:
            self.check(recording.plant)
            places = [recording.plant.position.get(sensor, 0) for sensor in self.plant.sensors]
            columns = slice(None) if recording.plant.sensors == self.plant.sensors else places
            values, age = recording.values[:, columns], recording.age[:, columns]
            recording = replace(recording, plant=self.plant, values=values, age=age, measured=values, readings=values)
        return Frames(self.normal.deviations(recording, self.sensors), recording.run_start, self.window)

    def probabilities(self, recording: Recording, rows: Rows | None = None) -> Table:
        """By row and class; NaN while the plant is stopped, or too little has been read lately."""
        rows, frames = np.arange(len(recording)) if rows is None else rows, self.frames(recording)
        found, known = np.full((len(rows), len(self.classes)), np.nan), frames.known[rows]
        if known.any():
            found[known] = WindowSet.at(frames, rows[known]).map(self.model).double().softmax(dim=1).numpy()
        return found

    def newest(self, history: Recording) -> Table:
        """Each class's probability at the last row."""
        recent = history[-self.lookback :]
        return self.probabilities(recent, np.array([len(recent) - 1]))[0]

    def over_time(self, recording: Recording, rows: Rows | None = None) -> pd.DataFrame:
        """`time`, the likeliest class as `label`, and each class's probability as `p_` and its name."""
        rows = np.arange(len(recording)) if rows is None else rows
        found = self.probabilities(recording, rows)
        codes = np.where(np.isnan(found[:, 0]), -1, found.argmax(axis=1))
        table = {"time": recording.times[rows], "label": pd.Categorical.from_codes(codes, self.classes)}
        return pd.DataFrame(table | {f"p_{name}": each for name, each in zip(self.classes, found.T, strict=True)})
