"""MaxText's params as a training. Defaults are those of base.yml in AI-Hypercomputer/maxtext (e591f30cb)."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchmarks.cost_model.architecture import Architecture, LatentAttention
from benchmarks.cost_model.errors import LARGEST_COUNT, EstimateError, require_positive, unknown
from benchmarks.cost_model.named_architectures import find_architecture
from benchmarks.cost_model.remat import MLP_IN, QKV, REMATS, Remat
from benchmarks.cost_model.training import AXES, Layout, Numerics, Training
from runner.hardware.chips import Chip

MESH_AXES = {
    "tensor": ("tensor", "tensor_transpose", "tensor_sequence"),
    "context": ("context", "sequence", "context_usp_ulysses"),
    "expert": ("expert",),
    "fsdp": ("fsdp", "fsdp_transpose"),
    "data": ("data",),
    "pipeline": ("pipeline",),
    "other": ("autoregressive", "context_autoregressive", "diloco"),
}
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
    **{f"{moe}mlpwi_0": {"mlp_gate"} for moe in ("", "moe_")},
    **{f"{moe}mlpwi_1": {"mlp_up"} for moe in ("", "moe_")},
    **{f"{moe}mlpwo": {"mlp_out"} for moe in ("", "moe_")},
}
_IGNORED_TENSORS = ("query_wa_proj", "kv_wa_proj", "mla_q", "mla_kv", "attention_out")
_DTYPES = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}
_OPTIMIZERS = {"adamw": "adam", "adam_pax": "adam", "sgd": "sgd", "muon": "momentum"}
_POLICIES = [name for name in REMATS if name != "selective"] + ["custom"]


class _Params:
    """Typed access. A value may be text, as it is on MaxText's command line."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.values = {key: value for key, value in values.items() if value is not None}

    def text(self, key: str, default: str) -> str:
        return str(self.values.get(key, default)).strip().lower()

    def choice(self, key: str, default: str, choices: Mapping[str, str]) -> str:
        if (name := self.text(key, default)) not in choices:
            raise unknown(key, name, choices)
        return choices[name]

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self.choice(key, str(default), {"true": "yes", "false": "", "1": "yes", "0": ""}))

    def number(self, key: str, default: float) -> float:
        try:
            value = float(self.text(key, str(default)))
        except ValueError:
            value = math.nan
        if not abs(value) <= LARGEST_COUNT:
            raise EstimateError(f"{key} is {self.values[key]!r}; give a number of at most {LARGEST_COUNT:,}")
        return value

    def count(self, key: str, default: int, also: tuple[int, ...] = ()) -> int:
        value = self.number(key, default)
        if not value.is_integer() or (value < 1 and value not in also):
            raise EstimateError(f"{key} is {value:g}; give a whole number above 0{''.join(f', or {n}' for n in also)}")
        return int(value)


def from_maxtext(
    params: Mapping[str, object], chip: Chip, chips_per_slice: int, slices: int = 1, shape: Architecture | None = None
) -> Training:
    """Off TPU a slice is a host. `shape` stands for `model_name`. Params that bear on no estimate are ignored."""
    given, notes = _Params(params), list[str]()
    model = _architecture(given, shape or find_architecture(given.text("model_name", "default")))
    devices = chips_per_slice * chip.devices_per_chip
    ici = _mesh(given, "ici", "fsdp", devices, "devices of a slice", notes)
    # With one slice MaxText does not read the dcn_ params.
    dcn = _mesh(given, "dcn", "data", slices, "slices", notes) if slices != 1 else dict.fromkeys(AXES, 1)
    if chip.platform == "tpu" and (spanning := [axis for axis in ("tensor", "context", "expert") if dcn[axis] > 1]):
        raise EstimateError(f"{spanning[0]} parallelism between slices is not modelled; use it within a slice (ici_)")

    per_device = require_positive("per_device_batch_size", given.number("per_device_batch_size", 12))
    replicas = math.prod(ici[axis] * dcn[axis] for axis in ("data", "fsdp", "expert"))
    batch = per_device * devices * slices
    stages = ici["pipeline"] * dcn["pipeline"]
    microbatches = virtual_stages = 1
    if stages > 1:
        microbatches = given.count("num_pipeline_microbatches", -1, also=(-1,))
        if microbatches == -1:
            microbatches = stages * (1 + given.flag("pipeline_delay_activation_forwarding"))
        virtual_stages = _repeats(given, model.layers, stages)
    if abs(batch - round(batch)) > 1e-6 or round(batch) % (replicas * microbatches) or batch < 1:
        raise EstimateError(
            f"per_device_batch_size {per_device:g} gives {batch:g} sequences, which {replicas} replicas with "
            f"{microbatches} microbatch(es) cannot share; "
            f"use a multiple of {replicas * microbatches / devices / slices:g}"
        )

    if chip.devices_per_chip > 1:
        notes.append(f"the {chip.devices_per_chip} devices of a chip are counted as one, with their memory pooled")
        unmerged = chip.devices_per_chip
        for axis in AXES:
            merged = math.gcd(unmerged, ici[axis])
            ici[axis], unmerged = ici[axis] // merged, unmerged // merged
    degrees: dict[str, Any] = {axis: ici[axis] * dcn[axis] for axis in AXES}
    layout = Layout(**degrees)
    layout = replace(
        layout,
        microbatch=round(batch) // (layout.replicas * microbatches),
        virtual_stages=virtual_stages if layout.pipeline > 1 else 1,
        zero_stage=int(given.flag("shard_optimizer_over_data")),
        slices=slices,
        fsdp_slices=dcn["fsdp"],
        pipeline_slices=dcn["pipeline"],
    )
    if given.count("mtp_num_layers", 0, also=(0,)):
        notes.append("not modelled: multi-token prediction layers")
    if given.text("mu_dtype", ""):
        notes.append("not modelled: mu_dtype; the optimizer's state is counted in the weights' format")
    capacity_factor = given.number("capacity_factor", -1)
    return Training(
        model,
        chip,
        layout,
        global_batch=round(batch) * given.count("gradient_accumulation_steps", 1),
        seq_len=given.count("max_target_length", 2048),
        remat=_remat(given, model, notes),
        numerics=_numerics(given),
        flash_attention=given.text("attention", "autoselected") != "dot_product",
        capacity_factor=capacity_factor if capacity_factor > 0 else 1.0,
        offload_optimizer=given.flag("optimizer_memory_host_offload"),
        offload_weights=given.flag("parameter_memory_host_offload"),
        vocab_tiles=given.count("num_vocab_tiling", 1),
        notes=tuple(notes),
    )


def _architecture(given: _Params, model: Architecture) -> Architecture:
    shape: dict[str, Any] = {field: getattr(model, field) for field in SHAPE_PARAMS.values()}
    may_be_absent = {"base_moe_mlp_dim": (0, -1), "shared_experts": (0,), "first_num_dense_layers": (0,)}
    for key, field in SHAPE_PARAMS.items():
        shape[field] = max(0, given.count(key, shape[field], may_be_absent.get(key, ())))
    if "base_num_decoder_layers" in given.values and given.text("model_name", "").startswith("gemma2"):
        shape["layers"] *= 2  # MaxText counts a local and a global layer as one

    scale = given.count("global_parameter_scale", 1)
    if scale & (scale - 1):
        raise EstimateError(f"global_parameter_scale is {scale}; use a power of two")
    # Each doubling goes to the heads and the MLP, to the embedding, and to the depth, in turn.
    doublings = scale.bit_length() - 1
    for turn, fields in enumerate((("heads", "kv_heads", "ffn", "expert_ffn"), ("hidden",), ("layers",))):
        for field in fields:
            shape[field] <<= (doublings + 2 - turn) // 3

    if "mlp_activations" in given.values:
        shape["gated"] = "," in given.text("mlp_activations", "").strip("[](), ")
    shape["tied_embeddings"] = given.flag("logits_via_embedding", model.tied_embeddings)
    attention = given.text("attention_type", "mla" if model.latent else "global")
    if attention not in ("global", "mla", "local_sliding", "chunk"):
        raise EstimateError(f"attention_type {attention!r} is not modelled; use global, mla, local_sliding or chunk")
    if model.window or attention in ("local_sliding", "chunk"):
        shape["chunked"] = model.chunked or attention == "chunk"
        key = "chunk_attn_window_size" if shape["chunked"] else "sliding_window_size"
        shape["window"] = given.count(key, model.window, also=(0,))
    shape["latent"] = None
    if attention == "mla":
        latent = model.latent or LatentAttention(query_rank=0, kv_rank=512, rope_dim=64, value_dim=128)
        shape["head_dim"] = given.count("qk_nope_head_dim", 128)
        shape["latent"] = LatentAttention(
            given.count("q_lora_rank", latent.query_rank, also=(0,)),
            given.count("kv_lora_rank", latent.kv_rank),
            given.count("qk_rope_head_dim", latent.rope_dim, also=(0,)),
            given.count("v_head_dim", latent.value_dim),
        )
    return replace(model, **shape)


def _mesh(given: _Params, level: str, default_rest: str, total: int, things: str, notes: list[str]) -> dict[str, int]:
    degrees = {
        name: given.count(f"{level}_{name}_parallelism", -1 if name == default_rest else 1, also=(-1,))
        for names in MESH_AXES.values()
        for name in names
    }
    default_key = f"{level}_{default_rest}_parallelism"
    if default_key not in given.values and list(degrees.values()).count(-1) > 1:
        degrees[default_rest] = 1
        notes.append(f"{default_key} is taken as 1; set it so, since it defaults to -1 and MaxText allows only one -1")
    stated = ", ".join(f"{level}_{name}_parallelism={degree}" for name, degree in degrees.items() if degree != 1)
    rest = [name for name, degree in degrees.items() if degree == -1]
    if len(rest) > 1:
        raise EstimateError(f"more than one axis is -1 in {stated}; set all but one to a number")
    product = abs(math.prod(degrees.values()))
    if total < 1 or total % product or (not rest and product != total):
        raise EstimateError(f"{stated or f'a {level} mesh of 1'} cannot make the {total} {things}; change a degree")
    degrees |= dict.fromkeys(rest, total // product)
    mesh = {axis: math.prod(degrees[name] for name in names) for axis, names in MESH_AXES.items()}
    if mesh.pop("other") > 1:
        raise EstimateError(f"autoregressive and DiLoCo axes are not modelled ({stated}); set them to 1")
    return mesh


def _repeats(given: _Params, layers: int, stages: int) -> int:
    per_stage = given.count("num_layers_per_pipeline_stage", 1)
    repeats = given.count("num_pipeline_repeats", -1, also=(-1,))
    if layers % (stages * per_stage) or repeats not in (-1, layers // (stages * per_stage)):
        raise EstimateError(
            f"{layers} layers cannot be split into {stages} pipeline stages of {per_stage}; "
            "make stages x num_layers_per_pipeline_stage x num_pipeline_repeats equal the layers"
        )
    return layers // (stages * per_stage)


def _remat(given: _Params, model: Architecture, notes: list[str]) -> Remat:
    policy = given.text("remat_policy", "full") or "none"
    if policy not in _POLICIES:
        raise unknown("remat_policy", policy, _POLICIES)
    if policy != "custom":
        return REMATS[policy]
    places: dict[str, str] = {}
    for key, tensors in _TENSORS.items():
        place = given.choice(key, "remat", {place: place for place in ("remat", "device", "offload")})
        if place != "remat":
            places |= dict.fromkeys(MLP_IN if not model.gated and key.endswith("wi_0") else tensors, place)
    notes += [f"not modelled: saving {key}" for key in _IGNORED_TENSORS if given.text(key, "remat") != "remat"]
    kept, offloaded = (frozenset(t for t in places if places[t] == place) for place in ("device", "offload"))
    return Remat(policy, kept, offloaded)


def _numerics(given: _Params) -> Numerics:
    precision = given.choice("dtype", "bfloat16", _DTYPES)
    if quantization := given.text("quantization", ""):
        if quantization != "int8" and "fp8" not in quantization:
            raise EstimateError(f"quantization {quantization!r} is not modelled; use int8, an fp8 scheme or none")
        precision = "int8" if quantization == "int8" else "fp8"
    weights = given.choice("weight_dtype", "float32", _DTYPES)
    # Gradients come out in the weights' format, and grad_dtype only narrows them. The optimizer's state follows too.
    gradients = given.choice("grad_dtype", "float32", _DTYPES) if weights == "fp32" else weights
    return Numerics(precision, weights, gradients, weights, given.choice("opt_type", "adamw", _OPTIMIZERS))
