"""Step responses from closed-loop data, by instrumental variables (Ljung, System Identification, section 13.4).

Under feedback, later moves answer later disturbances, so least squares on the moves mixes the plant with its operator.
The instrument is a control's innovation: the part of its next move that the past did not predict. The targets' response
to it is the plant's step response convolved with the moves that follow it, and deconvolution leaves the plant alone.

It assumes a linear, time-invariant plant, and an operator who reacts only to what was recorded before the move.
"""

from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.identification.step_response_model import shifted
from stgraph.linear.ridge import pseudo_inverse

MIN_READINGS = 5  # of a target at one step ahead, below which the response there counts as unknown

Residuals = Float[Tensor, "row reach target"]  # of the targets' changes, given the past; NaN where unmeasured


class InstrumentalVariables:
    def __init__(self, offsets: Float[Tensor, "row reach control"]) -> None:
        """`offsets` are the controls' changes that the past did not predict. The first step's are the instruments."""
        self.instruments = offsets[:, 0].double()
        self.weights = pseudo_inverse(self.instruments)
        course = torch.einsum("nc,nrd->rcd", self.weights, offsets.double())
        course[0] = torch.eye(course.shape[1])
        moves = shifted(course.diff(dim=0, prepend=torch.zeros_like(course[:1])), len(course))
        self.deconvolution = torch.linalg.tensorinv(moves.permute(1, 2, 0, 3))

    def steps(self, residuals: Residuals) -> Float[Tensor, "reach control target"]:
        """The step responses that would explain them."""
        closed_loop = torch.einsum("nc,nrt->rct", self.weights, residuals.nan_to_num().double())
        return torch.tensordot(self.deconvolution, closed_loop / self._measured(residuals))

    def covariances(self, residuals: Residuals) -> Iterator[Float[Tensor, "target reach reach"]]:
        """For each control, that of the errors in its `steps`, by White's sandwich estimator."""
        errors, measured = residuals.nan_to_num().permute(2, 1, 0).contiguous(), self._measured(residuals)
        unknown = residuals.isfinite().sum(dim=0).T < MIN_READINGS
        for control, weights in enumerate(self.weights.T.float().contiguous()):
            terms = errors * weights
            outer = self.deconvolution[:, control, :, control] / measured[:, control].T[:, None]
            covariance = outer @ (terms @ terms.mT).double() @ outer.mT
            yield covariance + (0.01 * covariance.diagonal(dim1=1, dim2=2) + 1e-8 + 100 * unknown).diag_embed()

    def _measured(self, residuals: Residuals) -> Float[Tensor, "reach control target"]:
        """The share of the instrument's leverage that lies in rows where the target was measured."""
        leverage = (self.weights * self.instruments).float()
        return torch.einsum("nc,nrt->rct", leverage, residuals.isfinite().float()).clamp(min=0.01)
