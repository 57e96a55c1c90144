"""Describe the kinds of attention that a model's layers have, and count the keys that a query sees in each."""

import math
from dataclasses import dataclass

from benchmarks.cost_model.errors import require_counts


@dataclass(frozen=True)
class LatentAttention:
    """Multi-head latent attention: queries, keys and values are expanded from low-rank projections."""

    query_rank: int
    """This is 0 where queries are projected directly."""
    kv_rank: int
    rope_dim: int
    """Queries and keys are this much wider than head_dim."""
    value_dim: int

    def __post_init__(self) -> None:
        require_counts(self, ("kv_rank", "value_dim"))
        require_counts(self, ("query_rank", "rope_dim"), minimum=0)


@dataclass(frozen=True)
class LinearAttention:
    """A gated delta network. Each head updates a state of fixed size, so a token's cost does not grow with length."""

    key_heads: int
    value_heads: int
    key_dim: int
    value_dim: int

    def __post_init__(self) -> None:
        require_counts(self, ("key_heads", "value_heads", "key_dim", "value_dim"))


@dataclass(frozen=True)
class AttentionKind:
    """The attention of some of a model's layers."""

    share: float
    """The share of the layers that have this kind."""
    heads: int
    kv_heads: int
    key_dim: int
    value_dim: int
    query_weights: float
    key_weights: float
    value_weights: float
    out_weights: float
    window: int = 0
    """How many tokens a query sees; 0 for all of them."""
    chunked: bool = False
    linear: bool = False

    @property
    def flops_per_key(self) -> int:
        """The FLOPs of one query and one key in the forward pass, over all heads."""
        return 2 * self.heads * (self.key_dim + self.value_dim)

    def attended_keys(self, seq_len: int, *, causal: bool) -> float:
        """Return how many keys the average query sees through the window, and under the causal mask."""
        if self.linear:
            # A token takes four products with the state. That is as many FLOPs as this many keys take.
            return 4 * self.key_dim * self.value_dim / (self.key_dim + self.value_dim)
        window = min(self.window or seq_len, seq_len)
        if not causal:
            return window
        if self.chunked:
            return window / 2
        return window * (1 - window / (2 * seq_len))

    def computed_keys(self, seq_len: int, block: int) -> float:
        """Return how many keys flash attention computes for the average query.

        It skips the blocks that are wholly masked, and computes all of each block that the mask's edge crosses.
        """
        if self.linear:
            return self.attended_keys(seq_len, causal=True) + block
        window = min(self.window or seq_len, seq_len)
        if self.chunked or window == seq_len:
            return min(seq_len, (window + block) / 2)
        widest = min(seq_len, (math.ceil((window - 1) / block) + 1) * block)
        # The first queries have fewer keys behind them than the window holds.
        return widest * (1 - max(0, widest - block) / (2 * seq_len))
