"""Describe MaxText's params as a training. Defaults are those of base.yml in AI-Hypercomputer/maxtext (e591f30cb)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchmarks.cost_model.architecture import Architecture, LatentAttention
from benchmarks.cost_model.errors import EstimateError, unknown
from benchmarks.cost_model.named_architectures import find_architecture
from benchmarks.cost_model.remat import MLP_IN, QKV, REMATS, Remat
from benchmarks.cost_model.training import Numerics, Training
from benchmarks.trainers.maxtext.to_layout import read_mesh_and_batch
from benchmarks.trainers.maxtext.typed_params import TypedParams
from runner.hardware.chips import Chip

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
# The doublings of global_parameter_scale go to each of these groups of fields in turn.
_SCALED_FIELDS = (("heads", "kv_heads", "ffn", "expert_ffn"), ("hidden",), ("layers",))
_TENSORS = {
    "decoder_layer_input": {"input"},
    "context": {"context"},
    "query_proj": {"query"},
    "key_proj": {"key"},
    "value_proj": {"value"},
    "kv_proj": {"key", "value"},
    "qkv_proj": QKV,
    "out_proj": {"out"},
    "mlpwi": MLP_IN,
    "mlpwi_0": {"mlp_gate"},
    "moe_mlpwi_0": {"mlp_gate"},
    "mlpwi_1": {"mlp_up"},
    "moe_mlpwi_1": {"mlp_up"},
    "mlpwo": {"mlp_out"},
    "moe_mlpwo": {"mlp_out"},
}
_IGNORED_TENSORS = ("query_wa_proj", "kv_wa_proj", "mla_q", "mla_kv", "attention_out")
_PLACES = {"remat": "remat", "device": "device", "offload": "offload"}
_DTYPES = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}
_OPTIMIZERS = {"adamw": "adam", "adam_pax": "adam", "sgd": "sgd", "muon": "momentum"}
_POLICIES = [name for name in REMATS if name != "selective"] + ["custom"]


def from_maxtext(
    params: Mapping[str, object], chip: Chip, chips_per_slice: int, slices: int = 1, shape: Architecture | None = None
) -> Training:
    """Return the training that MaxText runs with `params`. Params that affect no estimate are ignored.

    Off TPU a slice is a host. `shape` takes the place of `model_name`.
    """
    given = TypedParams(params)
    model = _architecture(given, shape or find_architecture(given.text("model_name", "default")))
    layout, global_batch, notes = read_mesh_and_batch(given, model.layers, chip, chips_per_slice, slices)
    if given.count("mtp_num_layers", 0, also=(0,)):
        notes.append("not modelled: multi-token prediction layers")
    if given.text("mu_dtype", ""):
        notes.append("not modelled: mu_dtype; the optimizer's state is counted in the weights' format")
    remat = _remat(given, model, notes)
    capacity_factor = given.number("capacity_factor", -1)
    return Training(
        model,
        chip,
        layout,
        global_batch,
        seq_len=given.count("max_target_length", 2048),
        remat=remat,
        numerics=_numerics(given),
        flash_attention=given.text("attention", "autoselected") != "dot_product",
        capacity_factor=capacity_factor if capacity_factor > 0 else 1.0,
        offload_optimizer=given.flag("optimizer_memory_host_offload"),
        offload_weights=given.flag("parameter_memory_host_offload"),
        vocab_tiles=given.count("num_vocab_tiling", 1),
        notes=tuple(notes),
    )


def _architecture(given: TypedParams, model: Architecture) -> Architecture:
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
    shape["tied_embeddings"] = given.flag("logits_via_embedding", model.tied_embeddings)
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
    return fields


def _remat(given: TypedParams, model: Architecture, notes: list[str]) -> Remat:
    policy = given.text("remat_policy", "full") or "none"
    if policy not in _POLICIES:
        raise unknown("remat_policy", policy, _POLICIES)
    if policy != "custom":
        return REMATS[policy]
    places: dict[str, str] = {}
    for key, tensors in _TENSORS.items():
        place = given.choice(key, "remat", _PLACES)
        if place == "remat":
            continue
        is_only_mlp_input = not model.gated and key.endswith("wi_0")
        places |= dict.fromkeys(MLP_IN if is_only_mlp_input else tensors, place)
    for key in _IGNORED_TENSORS:
        if given.text(key, "remat") != "remat":
            notes.append(f"not modelled: saving {key}")
    kept = frozenset(tensor for tensor, place in places.items() if place == "device")
    offloaded = frozenset(tensor for tensor, place in places.items() if place == "offload")
    return Remat(policy, kept, offloaded)


def _numerics(given: TypedParams) -> Numerics:
    precision = given.choice("dtype", "bfloat16", _DTYPES)
    quantization = given.text("quantization", "")
    if quantization == "int8":
        precision = "int8"
    elif "fp8" in quantization:
        precision = "fp8"
    elif quantization:
        raise EstimateError(f"quantization {quantization!r} is not modelled; use int8, an fp8 scheme or none")
    weights = given.choice("weight_dtype", "float32", _DTYPES)
    # Gradients and the optimizer's state have the weights' format. grad_dtype can only narrow the gradients.
    gradients = weights
    if weights == "fp32":
        gradients = given.choice("grad_dtype", "float32", _DTYPES)
    optimizer = given.choice("opt_type", "adamw", _OPTIMIZERS)
    return Numerics(precision, weights, gradients, optimizer_state=weights, optimizer=optimizer)
