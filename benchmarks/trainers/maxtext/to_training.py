"""Describe MaxText's params as a training. Defaults are those of base.yml in AI-Hypercomputer/maxtext (e591f30cb)."""

from collections.abc import Mapping

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.architecture_names import find_architecture
from benchmarks.cost_model.errors import EstimateError, unknown
from benchmarks.cost_model.remat import MLP_IN, QKV, REMATS, Remat
from benchmarks.cost_model.training import Dispatch, Numerics, Training
from benchmarks.trainers.maxtext.to_architecture import read_architecture
from benchmarks.trainers.maxtext.to_layout import read_mesh_and_batch
from benchmarks.trainers.maxtext.typed_params import TypedParams
from runner.hardware.chips import Chip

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
# The files of these models also set params that are not part of a shape.
_MODELS_OWN_PARAMS: dict[str, dict[str, object]] = {
    "envy-test": {"sparse_matmul": False},
    "gpt3-52k": {"attention": "dot_product"},
    "gpt3-6b": {"max_target_length": 1024},
    "gpt3-22b": {"max_target_length": 1024},
}


def from_maxtext(
    params: Mapping[str, object], chip: Chip, chips_per_slice: int, slices: int = 1, shape: Architecture | None = None
) -> Training:
    """Return the training that MaxText runs with `params`. Params that affect no estimate are ignored.

    Off TPU a slice is a host. `shape` takes the place of `model_name`.
    """
    model_name = TypedParams(params).text("model_name", "default")
    given = TypedParams({**_MODELS_OWN_PARAMS.get(model_name, {}), **params})
    model = read_architecture(given, shape or find_architecture(model_name, any_spelling=False))
    layout, global_batch, notes = read_mesh_and_batch(given, model.layers, chip, chips_per_slice, slices)
    if layout.context > 1 and not given.flag("context_parallel_load_balance", True):
        notes.append("not modelled: context_parallel_load_balance=false; each chip is given an equal part of attention")
    if layout.expert > 1 and given.flag("use_ring_of_experts"):
        notes.append("not modelled: use_ring_of_experts; tokens are taken to reach their experts by an all-to-all")
    remat = _remat(given, model, notes)
    dispatch, capacity_factor = _dispatch(given, notes)
    return Training(
        model,
        chip,
        layout,
        global_batch,
        seq_len=given.count("max_target_length", 2048),
        remat=remat,
        numerics=_numerics(given),
        flash_attention=given.text("attention", "autoselected") != "dot_product",
        capacity_factor=capacity_factor,
        offload_optimizer=given.flag("optimizer_memory_host_offload"),
        offload_weights=given.flag("parameter_memory_host_offload"),
        vocab_tiles=given.count("num_vocab_tiling", 1),
        notes=tuple(notes),
        dispatch=dispatch,
    )


def _dispatch(given: TypedParams, notes: list[str]) -> tuple[Dispatch, float]:
    """Return how tokens reach their experts, and the capacity factor. Only the dense products drop tokens."""
    capacity_factor = given.number("capacity_factor", -1)
    if given.flag("sparse_matmul", True):
        if capacity_factor > 0:
            notes.append("capacity_factor has no effect unless sparse_matmul is false")
        return "sorted", 1.0
    if capacity_factor > 0:
        return "one_hot", capacity_factor
    return "all", 1.0


def _remat(given: TypedParams, model: Architecture, notes: list[str]) -> Remat:
    policy = given.text("remat_policy", "full") or "none"
    if policy not in _POLICIES:
        raise unknown("remat_policy", policy, _POLICIES)
    if policy != "custom":
        return REMATS[policy]
    places: dict[str, str] = {}
    for key, tensors in _TENSORS.items():
        place = given.choice(key, "remat", _PLACES)
        is_of_absent_experts = key.startswith("moe_") and not model.expert_share
        if place == "remat" or is_of_absent_experts:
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
    first_moment = None
    # adam_pax takes no mu_dtype.
    if given.text("mu_dtype", "") and given.text("opt_type", "adamw") != "adam_pax":
        first_moment = given.choice("mu_dtype", "", _DTYPES)
    return Numerics(precision, weights, gradients, weights, optimizer, first_moment)
