"""ProMix-DGNet's global mixer, and the mixings that its paper compares it with."""

from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.kernels import eager_cpu
from stgraph.nn.kernels.product import product
from stgraph.nn.pointwise import Pointwise


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation over the first axis."""

    def forward(self, signal: Float[Tensor, "channel *place"]) -> Float[Tensor, "channel *place"]:
        if not eager_cpu(signal):
            return super().forward(signal.movedim(0, -1)).movedim(-1, 0)
        # Batch normalisation is the same arithmetic, and reads this layout as it lies.
        standard = nn.functional.batch_norm(signal.flatten(1), None, None, training=True, eps=self.eps)
        return (standard * self.weight[:, None]).add_(self.bias[:, None]).view_as(signal)


class NodeMLP(nn.Module):
    """Two layers across the node axis, so that every node depends on every other.

    Nodes known to carry the same signal may come as one: `members[kind, node]` is 1 where a node is of that kind.
    """

    def __init__(
        self, nodes: int, expansion: float, outputs: int, members: Float[Tensor, "kind node"] | None = None
    ) -> None:
        super().__init__()
        hidden = max(1, round(nodes * expansion))
        self.gather, self.spread = nn.Linear(nodes, hidden), nn.Linear(hidden, outputs)
        self.members = None if members is None else nn.Buffer(members, persistent=False)

    def forward(self, signal: Float[Tensor, "*lead batch kind"]) -> Float[Tensor, "*lead batch output"]:
        gather = self.gather.weight if self.members is None else self.gather.weight @ self.members.T
        hidden = nn.functional.gelu(product(signal.flatten(0, -2), gather.T).add_(self.gather.bias))
        return product(hidden, self.spread.weight.T).add_(self.spread.bias).unflatten(0, signal.shape[:-1])


class ChannelMLP(nn.Sequential):
    """Two layers across the channels, blind to other nodes."""

    def __init__(self, channels: int, expansion: float) -> None:
        hidden = max(1, round(channels * expansion))
        super().__init__(Pointwise(channels, hidden), nn.GELU(), Pointwise(hidden, channels))


class NodeAttention(nn.Module):
    """Self-attention among the nodes at each time step."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(channels, num_heads=1, batch_first=True)

    def forward(self, signal: Float[Tensor, "channel time batch node"]) -> Float[Tensor, "channel time batch node"]:
        tokens = rearrange(signal, "c t b n -> (t b) n c")
        attended, _ = self.attention(tokens, tokens, tokens, need_weights=False)
        return rearrange(attended, "(t b) n c -> c t b n", t=signal.shape[1])


class Mixer(nn.Module):
    """Normalises, mixes, and lets a gate blend the result with each node's own signal."""

    def __init__(self, channels: int, mix: nn.Module) -> None:
        super().__init__()
        self.norm, self.mix, self.gate = ChannelNorm(channels), mix, Pointwise(2 * channels, channels)

    def forward(
        self,
        signal: Float[Tensor, "channel time batch node"],
        own: Float[Tensor, "channel time batch 1"] | None = None,
    ) -> Float[Tensor, "channel time batch output"]:
        """Where the mixing gives other nodes than it takes, `own` is the signal that they all have."""
        own, mixed = signal if own is None else own, self.mix(self.norm(signal))
        on_own, on_mixed = self.gate.weight.chunk(2, dim=1)
        from_own = product(on_own, own.flatten(1)).add_(self.gate.bias[:, None]).view_as(own)
        gate = (product(on_mixed, mixed.flatten(1)).view_as(mixed) + from_own).sigmoid_()
        return ((mixed - own) * gate).add_(own)
