"""Describe the shape of a decoder-only transformer, and count its weights and FLOPs."""

from dataclasses import dataclass, replace
from functools import cached_property

from benchmarks.cost_model.attention import AttentionKind, LatentAttention, LinearAttention
from benchmarks.cost_model.errors import EstimateError, require_counts


@dataclass(frozen=True)
class LayerWeights:
    """This counts the matrix weights of one layer, averaged over all kinds of layer."""

    query: float
    key: float
    value: float
    out: float
    dense_mlp: float
    """Every token passes through these: dense layers, shared experts, the router and per-layer inputs."""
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
    shared_expert_ffn: int = 0
    """The width of one shared expert; 0 means that of a routed one."""
    linear: LinearAttention | None = None
    """The layers that are not global have this in place of a window."""
    gated_attention: bool = False
    """The query's projection also puts out a gate for each head."""
    global_head_dim: int = 0
    """The width of a head in the global layers; 0 means head_dim."""
    global_kv_heads: int = 0
    """The KV heads of the global layers; 0 means kv_heads."""
    global_keys_are_values: bool = False
    """The global layers have one projection for both."""
    kv_sharing_layers: int = 0
    """This many of the last layers reuse the keys and values of an earlier one."""
    double_mlp_when_sharing: bool = False
    """Those layers have an MLP that is twice as wide."""
    per_layer_input: int = 0
    """The width of the embedding that each layer has of its own."""
    post_norms: bool = False
    """The outputs of attention and of the MLP are normalised before they join the residual."""
    prediction_layers: int = 0
    """Multi-token prediction adds this many layers, each of which computes logits of its own."""
    not_modelled: tuple[str, ...] = ()
    """Parts of the real model that the estimate leaves out."""

    def __post_init__(self) -> None:
        require_counts(self, ("layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "vocab"))
        require_counts(self, ("experts", "experts_per_token", "expert_layer_step"))
        require_counts(self, ("expert_ffn", "shared_experts", "leading_dense_layers", "window", "global_layer_step"), 0)
        require_counts(self, ("shared_expert_ffn", "global_head_dim", "global_kv_heads", "kv_sharing_layers"), 0)
        require_counts(self, ("per_layer_input", "prediction_layers"), 0)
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
    def expert_width(self) -> int:
        return self.expert_ffn or self.ffn

    @cached_property
    def dense_width(self) -> float:
        """MLP columns that every token passes through, in the average layer."""
        shared = self.shared_experts * (self.shared_expert_ffn or self.expert_width)
        width = (1 - self.expert_share) * self.ffn + self.expert_share * shared
        if self.double_mlp_when_sharing:
            width *= 1 + min(1, self.kv_sharing_layers / self.layers)
        return width

    @cached_property
    def routed_width(self) -> float:
        """MLP columns of the experts that one token is sent to, in the average layer."""
        return self.expert_share * self.experts_per_token * self.expert_width

    @cached_property
    def attention(self) -> tuple[AttentionKind, ...]:
        """The kinds of attention that the layers have. Their shares add up to 1."""
        step = self.global_layer_step if self.linear or self.window else 1
        global_layers = self.layers // step if step else 0
        first_sharing_layer = max(0, self.layers - self.kv_sharing_layers)
        global_with_own_kv = first_sharing_layer // step if step else 0

        whole = self._softmax_attention(self.global_kv_heads or self.kv_heads, self.global_head_dim or self.head_dim)
        if self.global_keys_are_values:
            whole = replace(whole, value_weights=0)
        local = self._softmax_attention(self.kv_heads, self.head_dim)
        local = replace(local, window=self.window, chunked=self.chunked)
        if self.linear:
            local = self._linear_attention(self.linear)

        kinds = []
        for kind, layers, layers_with_own_kv in (
            (whole, global_layers, global_with_own_kv),
            (local, self.layers - global_layers, first_sharing_layer - global_with_own_kv),
        ):
            if layers:
                own = layers_with_own_kv / layers
                keys = own * kind.key_weights
                values = own * kind.value_weights
                kinds.append(replace(kind, share=layers / self.layers, key_weights=keys, value_weights=values))
        return tuple(kinds)

    def _softmax_attention(self, kv_heads: int, head_dim: int) -> AttentionKind:
        hidden = self.hidden
        heads = self.heads
        latent = self.latent
        key_dim = head_dim + (latent.rope_dim if latent else 0)
        value_dim = latent.value_dim if latent else head_dim
        query = hidden * heads * key_dim * (2 if self.gated_attention else 1)
        key = hidden * kv_heads * head_dim
        value = key
        if latent:
            if latent.query_rank:
                query = latent.query_rank * (hidden + heads * key_dim)
            key = hidden * (latent.kv_rank + latent.rope_dim) + latent.kv_rank * heads * head_dim
            value = latent.kv_rank * heads * value_dim
        return AttentionKind(1, heads, kv_heads, key_dim, value_dim, query, key, value, heads * value_dim * hidden)

    def _linear_attention(self, linear: LinearAttention) -> AttentionKind:
        keys = self.hidden * linear.key_heads * linear.key_dim
        values = self.hidden * linear.value_heads * linear.value_dim
        # The output has a gate as wide as the values, and each head has two scalar gates.
        gates = values + 2 * self.hidden * linear.value_heads
        heads = linear.value_heads
        return AttentionKind(
            1, heads, heads, linear.key_dim, linear.value_dim, keys, keys, values + gates, values, linear=True
        )

    @cached_property
    def weights(self) -> LayerWeights:
        kinds = self.attention
        column = self.mlp_matrices * self.hidden
        router = self.expert_share * self.hidden * self.experts
        # A per-layer input is projected from the embedding, gated, and projected back.
        per_layer_input = 3 * self.hidden * self.per_layer_input
        return LayerWeights(
            query=sum(kind.share * kind.query_weights for kind in kinds),
            key=sum(kind.share * kind.key_weights for kind in kinds),
            value=sum(kind.share * kind.value_weights for kind in kinds),
            out=sum(kind.share * kind.out_weights for kind in kinds),
            dense_mlp=column * self.dense_width + router + per_layer_input,
            routed=column * self.routed_width * self.experts / self.experts_per_token,
            active_routed=column * self.routed_width,
        )

    @cached_property
    def per_layer_embeddings(self) -> int:
        """The weights in the embeddings that the layers have of their own."""
        return self.vocab * self.per_layer_input * self.layers

    @cached_property
    def output_weights(self) -> int:
        """The weights that a token is multiplied by outside the layers, counted once for each use."""
        logits = self.vocab * self.hidden
        return logits + self.prediction_layers * (logits + self._prediction_input_weights)

    @cached_property
    def _prediction_input_weights(self) -> int:
        """A prediction layer starts with a projection of the last state and the next token's embedding."""
        return 2 * self.hidden**2

    @cached_property
    def trained_layers(self) -> int:
        return self.layers + self.prediction_layers

    @cached_property
    def parameters(self) -> int:
        """The number of weights in matrices, embeddings and norms. Biases and learned positions are left out."""
        embeddings = self.vocab * self.hidden * (1 if self.tied_embeddings else 2) + self.per_layer_embeddings
        norms = (2 * self.trained_layers + 1) * self.hidden
        in_layers = round(self.trained_layers * (self.weights.unrouted + self.weights.routed))
        return in_layers + self.prediction_layers * self._prediction_input_weights + embeddings + norms

    @cached_property
    def active_parameters(self) -> int:
        return self.parameters - round(self.trained_layers * (self.weights.routed - self.weights.active_routed))

    def flops_per_token(self, seq_len: int, *, causal: bool) -> float:
        """Return the FLOPs of both passes, without recomputation. With `causal`, masked attention is left out."""
        layer = 2 * (self.weights.unrouted + self.weights.active_routed)
        for kind in self.attention:
            layer += kind.share * kind.flops_per_key * kind.attended_keys(seq_len, causal=causal)
        return 3 * (self.trained_layers * layer + 2 * self.output_weights)
