"""A graph learned from node embeddings, the same for every window."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

MIN_SINGULAR_VALUE = 1e-2  # a direction that is zero in both embeddings would never get a gradient


def embedded_graph(
    sources: Float[Tensor, "node rank"], targets: Float[Tensor, "node rank"]
) -> Float[Tensor, "node node"]:
    """`softmax(relu(E1·E2ᵀ))`. Rows act on columns, and each column sums to 1."""
    return (sources @ targets.T).relu().softmax(dim=0)


class StaticGraph(nn.Module):
    def __init__(self, sources: Float[Tensor, "node rank"], targets: Float[Tensor, "node rank"]) -> None:
        super().__init__()
        self.sources, self.targets = nn.Parameter(sources.contiguous()), nn.Parameter(targets.contiguous())

    @classmethod
    def from_prior(cls, prior: Float[Tensor, "node node"], rank: int) -> "StaticGraph":
        """Embeddings whose product is the prior's truncated SVD."""
        left, values, right = torch.linalg.svd(prior)
        root = values[:rank].clamp(min=MIN_SINGULAR_VALUE).sqrt()
        return cls(left[:, :rank] * root, right[:rank].T * root)

    def forward(self) -> Float[Tensor, "node node"]:
        return embedded_graph(self.sources, self.targets)
