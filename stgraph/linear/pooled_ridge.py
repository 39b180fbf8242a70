"""Partial pooling: many regressions whose weights are those of their group, plus a deviation of their own.

    minimise  Σᵢ ‖yᵢ - Xᵢ(g + dᵢ)‖² + Σᵢ dᵢᵀ D dᵢ + gᵀ P g

This is the posterior mode of a hierarchical linear model (Lindley and Smith, 1972). Each deviation is eliminated
first, so the cost is linear in the regressions.
"""

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

AT_ONCE = 128  # regressions; bounds the memory


def pooled_ridge(
    grams: Float[Tensor, "member column column"],
    group: Int[Tensor, " member"],
    shared: Bool[Tensor, "member feature"],
    own_penalty: Float[Tensor, "member feature"],
    group_penalty: float,
) -> Float[Tensor, "member feature"]:
    """Weights from Gram matrices whose last column is the output. A group has weights only for `shared` features."""
    weights = grams.new_empty(shared.shape)
    sizes = group.bincount()[group]
    for members in (sizes == 1).nonzero()[:, 0].split(AT_ONCE):
        gram, penalty = grams[members].double(), own_penalty[members].double()
        penalty = 1 / (1 / penalty + shared[members] / group_penalty)
        weights[members] = (_inverse(gram, penalty) @ gram[:, :-1, -1:])[..., 0].float()
    for number in group[sizes > 1].unique():
        members = (group == number).nonzero()[:, 0]
        weights[members] = _one_group(grams[members], shared[members[0]], own_penalty[members], group_penalty)
    return weights


def _one_group(grams: Tensor, shared: Tensor, own_penalty: Tensor, group_penalty: float) -> Tensor:
    """With G = XᵀX, a member's weights are (G + D)⁻¹(Xᵀy + D g), and it adds D - D(G + D)⁻¹D to the group's Gram."""
    penalty, inverses = own_penalty.double(), grams.new_empty(*own_penalty.shape, len(shared))
    total, alone = group_penalty * torch.eye(len(shared)).to(penalty), torch.empty_like(penalty)
    for part in torch.arange(len(grams)).split(AT_ONCE):
        gram = grams[part].double()
        inverse = _inverse(gram, penalty[part])
        alone[part], pull = (inverse @ gram[:, :-1, -1:])[..., 0], inverse * penalty[part, None]
        total += penalty[part].sum(dim=0).diag() - (penalty[part, :, None] * pull).sum(dim=0)
        inverses[part] = pull.float()
    common = torch.linalg.solve(total[shared][:, shared], (penalty * alone).sum(dim=0)[shared])
    return alone.float() + inverses[..., shared] @ common.float()


def _inverse(grams: Tensor, penalty: Tensor) -> Tensor:
    """(G + D)⁻¹, one at a time: MKL's batched LU solver fails once `torch.set_num_threads` has been called."""
    matrices = grams[:, :-1, :-1] + penalty.diag_embed()
    for each in matrices:
        each.copy_(each.inverse())
    return matrices
