"""A soft sensor in tensor operations on one window: the inferential as training left it, and one assay's feedback."""

import numpy as np
import torch
from torch import Tensor

from stgraph.data.scaler import Scaler
from stgraph.soft_sensors.posterior import Posterior
from stgraph.soft_sensors.soft_sensor import SoftSensor

MOST_WAIT = 2000  # rows of a window in which the newest assay's sampling is looked for


class FrozenSoftSensor:
    """A window has no memory, so the bias comes from the newest assay alone.

    It is the share of that assay's residual that the kernel takes to be bias rather than noise, fading with its age.
    """

    def __init__(self, sensor: SoftSensor, scaler: Scaler) -> None:
        self.sensor, self.zero = sensor, sensor.zero(scaler)
        posterior = Posterior(sensor.kernel, sensor.assays, sensor.machine)
        assays, self.solved = posterior.assays, posterior.solved
        # By the time that the file is used, the fast part of the bias has gone.
        self.kernel, self.terms = sensor.kernel._replace(fast=0.0), assays.terms.copy()
        self.apart = assays.apart(assays.sampled[-1:], sensor.machine).clip(max=1e30)
        ages = np.diff(assays.sampled, prepend=assays.sampled[0]).clip(0) + assays.known - assays.sampled
        self.lookback = sensor.terms.reach + int(min(1.5 * np.quantile(ages, 0.9), MOST_WAIT))

    def __call__(self, values: Tensor, standard: Tensor, age: Tensor, has_assay: Tensor) -> Tensor:
        """From the window's rows with their gaps filled, in plant units and in standard units."""
        sensor, last, age = self.sensor, len(values) - 1, age.double()
        rows = last - torch.stack([0 * age, age.clamp(0, last)]).long()
        lagged = (rows[:, None] - torch.arange(sensor.terms.reach)).clamp(min=0)
        terms = sensor.terms(sensor.inputs(values, standard.double(), torch)[lagged], torch)
        weighted = (terms - torch.asarray(sensor.centre)) * torch.asarray(sensor.weights)
        covariance = self.kernel.between(weighted, torch.asarray(self.terms), torch.asarray(self.apart), torch)
        now, then = self.zero + sensor.unit * (covariance * torch.asarray(self.solved)).sum(1)
        share = sensor.kernel.of_bias(age, torch) / float(sensor.kernel.of_bias(0) + sensor.kernel.noise)
        return now + (has_assay & (age <= last)) * share * (values[-1, sensor.column] - then)
