"""Recomputation: which of a layer's tensors outlive the forward pass, on the chip or on its host."""

import re
from dataclasses import dataclass

from benchmarks.cost_model.errors import EstimateError, unknown

QKV = frozenset({"query", "key", "value"})
MLP_IN = frozenset({"mlp_gate", "mlp_up"})
MLP = MLP_IN | {"mlp_out"}
DOTS = QKV | MLP | {"out"}
# `scores` is the attention matrix; `elementwise` is what norms, residuals and the MLP's activation put out.
TENSORS = DOTS | {"input", "context", "scores", "elementwise"}


@dataclass(frozen=True)
class Remat:
    """Whatever is neither kept nor offloaded is computed again, from the layer's input, which is always saved."""

    name: str
    kept: frozenset[str] = frozenset()
    offloaded: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        kept, offloaded = frozenset(self.kept), frozenset(self.offloaded)
        if strangers := (kept | offloaded) - TENSORS:
            raise unknown("tensor", min(strangers), sorted(TENSORS))
        if both := kept & offloaded:
            raise EstimateError(f"{', '.join(sorted(both))} is both kept and offloaded; choose one")
        object.__setattr__(self, "kept", (kept | {"input"}) - offloaded)
        object.__setattr__(self, "offloaded", offloaded)


REMATS = {
    remat.name: remat
    for remat in (
        Remat("none", TENSORS),
        Remat("selective", TENSORS - {"scores"}),
        Remat("minimal_with_context", DOTS | {"context"}),
        Remat("minimal_flash", DOTS | {"context"}),
        Remat("minimal_with_context_and_quantization", DOTS | {"context"}),
        Remat("minimal", DOTS),
        Remat("minimal_with_quantization", DOTS),
        Remat("save_dot_with_context_except_mlp", QKV | {"out", "context"}),
        Remat("save_dot_except_mlpwi", DOTS - MLP_IN),
        Remat("save_dot_except_mlp", DOTS - MLP),
        Remat("save_qkv_proj", QKV),
        Remat("save_out_proj", frozenset({"out"})),
        Remat("qkv_proj_offloaded", offloaded=QKV),
        Remat("minimal_offloaded", offloaded=DOTS),
        Remat("full"),
    )
}

# From least recomputation to most: the policies worth trying when the user names none.
LADDER = tuple(
    REMATS[name]
    for name in (
        "none",
        "selective",
        "minimal_with_context",
        "save_dot_with_context_except_mlp",
        "save_qkv_proj",
        "full",
    )
)

_WHOLE_NAMES = {
    "none": "0 no off false everything_saveable no_remat no_recompute no_recomputation",
    "selective": "core_attn core_attention attn attention attention_only",
    "full": "1 all yes on true block uniform layer nothing_saveable activation_checkpointing",
}
_TENSOR_WORDS = {
    word: frozenset(tensors)
    for words, tensors in {
        "input inputs carry": {"input"},
        "q query": {"query"},
        "k key": {"key"},
        "v value": {"value"},
        "kv": {"key", "value"},
        "qkv": QKV,
        "qkvo": QKV | {"out"},
        "o out output": {"out"},
        "context flash": {"context"},
        "attention attn": {"context", "scores"},
        "mlpwi wi": MLP_IN,
        "mlpwo wo": {"mlp_out"},
        "mlp ffn": MLP,
        "dot dots matmul matmuls minimal": DOTS,
        "all everything": TENSORS,
    }.items()
    for word in words.split()
}
_VERBS = {
    word: verb
    for verb, words in {
        "keep": "save saved saveable keep device",
        "offload": "offload offloaded offloading host",
        "recompute": "except without recompute recomputed remat",
    }.items()
    for word in words.split()
}
_FILLERS = frozenset(
    re.findall(r"\w+", "proj with and only decoder layer custom policy to on activation activations recomputation")
)


_MANNERS = frozenset(re.findall(r"\w+", "op ac attn attention core block uniform activation checkpoint checkpointing"))


def find_remat(name: str) -> Remat:
    """A policy by its name in Megatron or MaxText, or by its words, as in offload_input_qkv or save_qkv_out."""
    words = re.findall(r"[^\W_]+", name.lower())
    key = "_".join(words)
    for known, synonyms in _WHOLE_NAMES.items():
        if key in synonyms.split() or [word for word in words if word not in _FILLERS | {"recompute"}] == [known]:
            return REMATS[known]
    if key in REMATS:
        return REMATS[key]
    if key == "custom":
        return Remat(key)
    if key.startswith("dots_"):  # JAX's dots_saveable and its kin
        return REMATS["minimal"]
    if words[:1] in (["selective"], ["full"]) and _MANNERS.issuperset(words[1:]):
        return REMATS[words[0]]
    if key in ("mlp", "mlp_only"):  # as with attention, Megatron names what is recomputed
        words = ["recompute", "mlp"]
    # Beside other words, "full" only says that the rest is recomputed.
    words = [word for word in words if word not in _FILLERS and word != "full"]
    if not words or any(word not in _VERBS and word not in _TENSOR_WORDS for word in words):
        raise EstimateError(
            f"unknown remat {name!r}; use one of {', '.join(REMATS)}, "
            "or name tensors after save, offload or except, as in offload_input_save_qkv"
        )
    return _from_words(key, words)


def _from_words(name: str, words: list[str]) -> Remat:
    if words[-1] in _VERBS and words[0] not in _VERBS:  # qkv_offloaded
        words = [words[-1], *words[:-1]]
    if len(words) == 1 and words[0] in _VERBS:
        words = [*words, "all" if _VERBS[words[0]] == "recompute" else "input"]
    verb = _VERBS.get(words[0], "keep")
    places = dict.fromkeys(TENSORS, "keep") if verb == "recompute" else {}
    for word in words:
        verb = _VERBS.get(word, verb)
        places.update(dict.fromkeys(_TENSOR_WORDS.get(word, ()), verb))
    return Remat(
        name,
        kept=frozenset(tensor for tensor, place in places.items() if place == "keep"),
        offloaded=frozenset(tensor for tensor, place in places.items() if place == "offload"),
    )
