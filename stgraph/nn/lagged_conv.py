"""A graph convolution whose messages are aligned by each edge's transport delay."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing


class LaggedConv(MessagePassing):
    """Message passing (Gilmer et al., 2017) in which an edge j → i carries its source's series as it arrives at i.

        mₑ = GELU(A arrivingₑ + S hⱼ + T hᵢ + bᵣ) ⊙ gᵣ        hᵢ' = Σₑ shareₑ mₑ
        flowᵢ = Σₑ shareₑ (G mₑ + cᵣ) ⊗ movesₑ

    All edges share A, S, T and G, and those of one relation r share b, g and c. The flow passes the moves on step by
    step, at gains that the states set.
    """

    def __init__(self, width: int, arriving: int, relations: int, gains: int) -> None:
        super().__init__(aggr="sum", node_dim=1)
        self.width, self.gains = width, gains
        self.arrive, self.ends = nn.Linear(arriving, width, bias=False), nn.Linear(width, 2 * width, bias=False)
        self.gain = nn.Linear(width, gains, bias=False)
        self.relation = nn.Parameter(torch.zeros(relations, 2 * width + gains))
        nn.init.zeros_(self.gain.weight)

    def forward(
        self,
        state: Float[Tensor, "batch node width"],
        edge_index: Int[Tensor, "2 edge"],
        relation: Int[Tensor, " edge"],
        share: Float[Tensor, " edge"],
        arriving: Float[Tensor, "batch edge arriving"],
        moves: Float[Tensor, "batch edge step"],
    ) -> tuple[Float[Tensor, "batch node width"], Float[Tensor, "batch node flow"]]:
        sent, received = self.ends(state).chunk(2, dim=-1)
        by_edge = {"own": self.relation[relation], "share": share[:, None], "arriving": arriving, "moves": moves}
        total = self.propagate(edge_index, sent=sent, received=received, **by_edge)
        return total[..., : self.width], total[..., self.width :]

    def message(
        self, sent_j: Tensor, received_i: Tensor, own: Tensor, share: Tensor, arriving: Tensor, moves: Tensor
    ) -> Tensor:
        bias, scale, gain = own.split([self.width, self.width, self.gains], dim=-1)
        hidden = F.gelu(self.arrive(arriving) + sent_j + received_i + bias) * (share * (1 + scale))
        flow = (self.gain(hidden) + share * gain)[..., None] * moves[..., None, :]
        return torch.cat([hidden, flow.flatten(2)], dim=-1)
