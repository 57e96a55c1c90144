"""Apply MaxText's params to an architecture. Defaults are those of base.yml in MaxText 0.2.5."""

from dataclasses import replace
from typing import Any

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.attention import LatentAttention, LinearAttention
from benchmarks.cost_model.errors import EstimateError
from benchmarks.trainers.maxtext.typed_params import TypedParams

SHAPE_PARAMS = {
    "base_num_decoder_layers": "layers",
    "base_emb_dim": "hidden",
    "base_num_query_heads": "heads",
    "base_num_kv_heads": "kv_heads",
    "head_dim": "head_dim",
    "base_mlp_dim": "ffn",
    "vocab_size": "vocab",
    "num_experts": "experts",
    "num_experts_per_tok": "experts_per_token",
    "base_moe_mlp_dim": "expert_ffn",
    "shared_experts": "shared_experts",
    "first_num_dense_layers": "leading_dense_layers",
    "interleave_moe_layer_step": "expert_layer_step",
}
# These values say that the model has no such part.
_VALUES_FOR_ABSENT = {"base_moe_mlp_dim": (0, -1), "shared_experts": (0,), "first_num_dense_layers": (0,)}
# Most models lack these parts, and have 0 for them.
_OPTIONAL_SIZES = {
    "global_head_dim": "global_head_dim",
    "global_num_kv_heads": "global_kv_heads",
    "num_kv_shared_layers": "kv_sharing_layers",
    "hidden_size_per_layer_input": "per_layer_input",
    "mtp_num_layers": "prediction_layers",
}
_FLAGS = {
    "logits_via_embedding": "tied_embeddings",
    "share_kv_projections": "global_keys_are_values",
    "use_double_wide_mlp": "double_mlp_when_sharing",
    "use_post_ffw_norm": "post_norms",
}
# The doublings of global_parameter_scale go to each of these groups of fields in turn.
_SCALED_FIELDS = (("heads", "kv_heads", "ffn", "expert_ffn"), ("hidden",), ("layers",))


def read_architecture(given: TypedParams, model: Architecture) -> Architecture:
    """Return `model` with the changes that the params make to it."""
    shape: dict[str, Any] = {}
    for key, field in SHAPE_PARAMS.items():
        size = given.count(key, getattr(model, field), also=_VALUES_FOR_ABSENT.get(key, ()))
        shape[field] = max(0, size)
    if "base_num_decoder_layers" in given.values and given.text("model_name", "").startswith("gemma2"):
        shape["layers"] *= 2  # MaxText counts a local and a global layer as one.

    scale = given.count("global_parameter_scale", 1)
    if scale.bit_count() != 1:
        raise EstimateError(f"global_parameter_scale is {scale}; use a power of two")
    for doubling in range(scale.bit_length() - 1):
        for field in _SCALED_FIELDS[doubling % len(_SCALED_FIELDS)]:
            shape[field] *= 2

    if "mlp_activations" in given.values:
        shape["gated"] = "," in given.text("mlp_activations", "").strip("[](), ")
    for key, field in _OPTIONAL_SIZES.items():
        shape[field] = given.count(key, getattr(model, field), also=(0,))
    for key, field in _FLAGS.items():
        shape[field] = given.flag(key, getattr(model, field))
    if model.shared_expert_ffn:
        shape["shared_expert_ffn"] = shape["ffn"]  # Gemma 4's shared expert is its dense MLP.
    shape |= _attention_fields(given, model)
    return replace(model, **shape)


def _attention_fields(given: TypedParams, model: Architecture) -> dict[str, Any]:
    attention = given.text("attention_type", "mla" if model.latent else "global")
    if attention not in ("global", "mla", "local_sliding", "chunk"):
        raise EstimateError(f"attention_type {attention!r} is not modelled; use global, mla, local_sliding or chunk")
    fields: dict[str, Any] = {"latent": None}
    if model.window or attention in ("local_sliding", "chunk"):
        fields["chunked"] = model.chunked or attention == "chunk"
        key = "chunk_attn_window_size" if fields["chunked"] else "sliding_window_size"
        fields["window"] = given.count(key, model.window, also=(0,))
    if attention == "mla":
        latent = model.latent or LatentAttention(query_rank=0, kv_rank=512, rope_dim=64, value_dim=128)
        fields["head_dim"] = given.count("qk_nope_head_dim", 128)
        fields["latent"] = LatentAttention(
            query_rank=given.count("q_lora_rank", latent.query_rank, also=(0,)),
            kv_rank=given.count("kv_lora_rank", latent.kv_rank),
            rope_dim=given.count("qk_rope_head_dim", latent.rope_dim, also=(0,)),
            value_dim=given.count("v_head_dim", latent.value_dim),
        )
    if model.linear:
        fields["global_layer_step"] = given.count("inhomogeneous_layer_cycle_interval", model.global_layer_step)
        fields["linear"] = LinearAttention(
            key_heads=given.count("gdn_num_key_heads", model.linear.key_heads),
            value_heads=given.count("gdn_num_value_heads", model.linear.value_heads),
            key_dim=given.count("gdn_key_head_dim", model.linear.key_dim),
            value_dim=given.count("gdn_value_head_dim", model.linear.value_dim),
        )
    return fields
