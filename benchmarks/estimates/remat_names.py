"""Read a remat policy from its name, or from words such as offload_input_save_qkv.

Recipes and tables depend on every spelling that this accepts, so none may be removed.
"""

import re
from collections.abc import Collection, Mapping
from typing import TypeVar

from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.remat import DOTS, MLP, MLP_IN, QKV, REMATS, TENSORS, Remat

Meaning = TypeVar("Meaning")


def _by_word(meanings: Mapping[str, Meaning]) -> dict[str, Meaning]:
    """Each key of `meanings` lists synonyms. Return the meaning of each single word."""
    by_word = {}
    for synonyms, meaning in meanings.items():
        for word in synonyms.split():
            by_word[word] = meaning
    return by_word


_SYNONYMS = {
    "none": "0 no off false everything_saveable no_remat no_recompute no_recomputation",
    "selective": "core_attn core_attention attn attention attention_only",
    "full": "1 all yes on true block uniform layer nothing_saveable activation_checkpointing",
}
_TENSOR_WORDS: Mapping[str, Collection[str]] = _by_word(
    {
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
    }
)
_VERBS = _by_word(
    {
        "save saved saveable keep device": "keep",
        "offload offloaded offloading host": "offload",
        "except without recompute recomputed remat": "recompute",
    }
)
# These words say nothing about any tensor.
_FILLERS = {
    *("proj", "with", "and", "only", "decoder", "layer", "custom", "policy", "to", "on"),
    *("activation", "activations", "recomputation"),
}
# These words may follow "selective" or "full" without changing the policy.
_QUALIFIERS = {"op", "ac", "attn", "attention", "core", "block", "uniform", "activation", "checkpoint", "checkpointing"}


def find_remat(name: str) -> Remat:
    """Return the policy that has this name, or that its words describe. Raises EstimateError if there is none."""
    words = re.findall(r"[^\W_]+", name.lower())
    key = "_".join(words)
    named = _by_whole_name(key, words)
    if named:
        return named
    if key in ("mlp", "mlp_only"):  # As with attention, Megatron names what is recomputed.
        words = ["recompute", "mlp"]
    # Beside other words, "full" only says that the rest is recomputed.
    words = [word for word in words if word not in _FILLERS and word != "full"]
    if not words or any(word not in _VERBS and word not in _TENSOR_WORDS for word in words):
        raise EstimateError(
            f"unknown remat {name!r}; use one of {', '.join(REMATS)}, "
            "or name tensors after save, offload or except, as in offload_input_save_qkv"
        )
    return _from_words(key, words)


def _by_whole_name(key: str, words: list[str]) -> Remat | None:
    main_words = [word for word in words if word not in _FILLERS and word != "recompute"]
    for policy, synonyms in _SYNONYMS.items():
        if key in synonyms.split() or main_words == [policy]:
            return REMATS[policy]
    if key in REMATS:
        return REMATS[key]
    if key == "custom":
        return Remat(key)
    if key.startswith("dots_"):  # JAX has dots_saveable and others like it.
        return REMATS["minimal"]
    if words and words[0] in ("selective", "full") and _QUALIFIERS.issuperset(words[1:]):
        return REMATS[words[0]]
    return None


def _from_words(name: str, words: list[str]) -> Remat:
    """Apply each verb to the tensors that follow it."""
    if words[-1] in _VERBS and words[0] not in _VERBS:  # The verb may come last, as in qkv_offloaded.
        words = [words[-1], *words[:-1]]
    verb = _VERBS.get(words[0], "keep")
    if len(words) == 1 and words[0] in _VERBS:
        implied_tensors = "all" if verb == "recompute" else "input"
        words = [*words, implied_tensors]
    verb_by_tensor = {}
    if verb == "recompute":
        verb_by_tensor = dict.fromkeys(TENSORS, "keep")
    for word in words:
        verb = _VERBS.get(word, verb)
        for tensor in _TENSOR_WORDS.get(word, ()):
            verb_by_tensor[tensor] = verb
    kept = frozenset(tensor for tensor in verb_by_tensor if verb_by_tensor[tensor] == "keep")
    offloaded = frozenset(tensor for tensor in verb_by_tensor if verb_by_tensor[tensor] == "offload")
    return Remat(name, kept, offloaded)
