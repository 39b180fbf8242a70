"""The 1×1 convolution, as one matrix product."""

from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.kernels.product import product


class Pointwise(nn.Linear):
    """A linear map of the first axis."""

    def forward(self, signal: Float[Tensor, "channel *place"]) -> Float[Tensor, "output *place"]:
        if signal.ndim > 2:
            return self.forward(signal.flatten(1)).unflatten(1, signal.shape[1:])
        return product(self.weight, signal).add_(self.bias[:, None])
