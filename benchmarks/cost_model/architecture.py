"""Describe the shape of a decoder-only transformer, and count its weights and FLOPs."""

from dataclasses import dataclass
from functools import cached_property

from benchmarks.cost_model.errors import EstimateError, require_counts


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
class LayerWeights:
    """This counts the matrix weights of one layer, averaged over the dense and the expert layers."""

    query: float
    key: float
    value: float
    out: float
    dense_mlp: float
    """Every token passes through these: dense layers, shared experts and the router."""
    routed: float
    active_routed: float

    @cached_property
    def unrouted(self) -> float:
        return self.query + self.key + self.value + self.out + self.dense_mlp


@dataclass(frozen=True)
class Architecture:
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn: int
    vocab: int
    gated: bool = True
    tied_embeddings: bool = False
    experts: int = 1
    experts_per_token: int = 1
    expert_ffn: int = 0
    """The width of one expert; 0 means ffn."""
    shared_experts: int = 0
    leading_dense_layers: int = 0
    expert_layer_step: int = 1
    """After the leading dense layers, one layer in this many has experts."""
    latent: LatentAttention | None = None
    window: int = 0
    """How many tokens a local attention layer sees; 0 where every layer is global."""
    global_layer_step: int = 0
    """One layer in this many attends globally despite the window; 0 for none."""
    chunked: bool = False
    """Local layers attend within fixed chunks, not a sliding window."""
    not_modelled: tuple[str, ...] = ()
    """Parts of the real model that the estimate leaves out."""

    def __post_init__(self) -> None:
        require_counts(self, ("layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "vocab"))
        require_counts(self, ("experts", "experts_per_token", "expert_layer_step"))
        require_counts(self, ("expert_ffn", "shared_experts", "leading_dense_layers", "window", "global_layer_step"), 0)
        if self.heads % self.kv_heads:
            message = f"{self.heads} heads cannot share {self.kv_heads} kv_heads; use a divisor of heads"
            raise EstimateError(message, "heads")
        if self.experts_per_token > self.experts:
            message = f"experts_per_token is {self.experts_per_token}; use at most {self.experts} (experts)"
            raise EstimateError(message, "experts_per_token")
        if self.leading_dense_layers > self.layers:
            raise EstimateError(f"leading_dense_layers is {self.leading_dense_layers}; use at most {self.layers}")

    @cached_property
    def expert_share(self) -> float:
        """The share of layers that have experts."""
        if self.experts == 1:
            return 0.0
        return (self.layers - self.leading_dense_layers) // self.expert_layer_step / self.layers

    @cached_property
    def mlp_matrices(self) -> int:
        return 3 if self.gated else 2

    @cached_property
    def dense_width(self) -> float:
        """MLP columns that every token passes through, in the average layer."""
        shared = self.shared_experts * (self.expert_ffn or self.ffn)
        return (1 - self.expert_share) * self.ffn + self.expert_share * shared

    @cached_property
    def routed_width(self) -> float:
        """MLP columns of the experts that one token is sent to, in the average layer."""
        return self.expert_share * self.experts_per_token * (self.expert_ffn or self.ffn)

    @cached_property
    def key_dim(self) -> int:
        return self.head_dim + (self.latent.rope_dim if self.latent else 0)

    @cached_property
    def value_dim(self) -> int:
        return self.latent.value_dim if self.latent else self.head_dim

    @cached_property
    def weights(self) -> LayerWeights:
        hidden = self.hidden
        heads = self.heads
        latent = self.latent
        query = hidden * heads * self.key_dim
        key = hidden * self.kv_heads * self.head_dim
        value = key
        if latent:
            if latent.query_rank:
                query = latent.query_rank * (hidden + heads * self.key_dim)
            key = hidden * (latent.kv_rank + latent.rope_dim) + latent.kv_rank * heads * self.head_dim
            value = latent.kv_rank * heads * latent.value_dim
        column = self.mlp_matrices * hidden
        return LayerWeights(
            query=query,
            key=key,
            value=value,
            out=heads * self.value_dim * hidden,
            dense_mlp=column * self.dense_width + self.expert_share * hidden * self.experts,
            routed=column * self.routed_width * self.experts / self.experts_per_token,
            active_routed=column * self.routed_width,
        )

    @cached_property
    def parameters(self) -> int:
        """The number of weights in matrices, embeddings and norms. Biases and learned positions are left out."""
        embeddings = self.vocab * self.hidden * (1 if self.tied_embeddings else 2)
        norms = (2 * self.layers + 1) * self.hidden
        return round(self.layers * (self.weights.unrouted + self.weights.routed)) + embeddings + norms

    @cached_property
    def active_parameters(self) -> int:
        return self.parameters - round(self.layers * (self.weights.routed - self.weights.active_routed))

    def attended_keys(self, seq_len: int, *, causal: bool = True) -> float:
        """Return how many keys the average query sees through the window, and under the causal mask."""
        whole = seq_len / 2 if causal else seq_len
        if not 0 < self.window < seq_len:
            return whole
        local: float = self.window
        if causal and self.chunked:
            local /= 2
        elif causal:
            local *= 1 - self.window / (2 * seq_len)
        global_share = self.layers // self.global_layer_step / self.layers if self.global_layer_step else 0
        return global_share * whole + (1 - global_share) * local

    def flops_per_token(self, keys: float) -> float:
        """Return the FLOPs of both passes, without recomputation, where each query sees `keys` keys."""
        matrices = self.layers * (self.weights.unrouted + self.weights.active_routed) + self.vocab * self.hidden
        return 6 * (matrices + self.layers * self.heads * (self.key_dim + self.value_dim) * keys)
