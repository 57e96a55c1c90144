"""The tables of MaxText's params, and the rule that each param's value must follow."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

_TYPES: dict[str, tuple[Any, str]] = {
    "any": (Any, "anything"),
    "null": (None, "none"),
    "bool": (bool, "true or false"),
    "int": (int, "a whole number"),
    "float": (float, "a number"),
    "str": (str, "text"),
    "dict": (dict[str, Any], "a map"),
    "list": (list[Any], "a list"),
    "list[int]": (list[int], "a list of whole numbers"),
    "list[str]": (list[str], "a list of texts"),
}

# MaxText's types take any text for these. It fails later: in a check of its own, or while it builds the model.
_REMAT_POLICIES = (
    *("full", "custom", "minimal", "minimal_flash", "minimal_offloaded", "minimal_with_context"),
    *("minimal_with_quantization", "minimal_with_context_and_quantization", "qkv_proj_offloaded", "save_out_proj"),
    *("save_qkv_proj", "save_dot_except_mlp", "save_dot_except_mlpwi", "save_dot_with_context_except_mlp", ""),
)
_ATTENTION_KERNELS = (
    *("autoselected", "dot_product", "flash", "cudnn_flash_te", "cudnn_flash_jax"),
    *("paged", "vllm_rpa", "vllm_batched_rpa"),
)
_LAYOUTS = ("HEAD_DIM_MINOR", "SEQ_MINOR")
LAYOUT_PARAMS = ("sa_q_layout", "sa_k_layout", "sa_v_layout")
"""Only the TPU's flash attention reads these."""
LATE_CHOICES = {
    "remat_policy": _REMAT_POLICIES,
    "attention": _ATTENTION_KERNELS,
    "context_parallel_strategy": ("all_gather", "ring", "ulysses", "usp"),
    "context_sharding": ("context", "expert"),
    "ulysses_context_sharding": ("context_usp_ulysses",),
    "elastic_backup_kind": ("snapshot", "checkpoint"),
    **dict.fromkeys(LAYOUT_PARAMS, _LAYOUTS),
}


@dataclass(frozen=True)
class Rule:
    """A table under `rules` has these keys, and the `names` of the params that follow it."""

    types: tuple[str, ...] = ("any",)
    """A value must convert to one of these, as pydantic converts it. So "3" is a whole number, but 3 is not text."""
    choices: tuple[str | int, ...] = ()
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    versions: str = ""
    """In other_versions.toml, the versions of MaxText that have this rule."""

    def allows(self, value: Any) -> bool:
        for type_name in self.types:
            try:
                converted = _adapter(type_name).validate_python(value)
            except ValidationError:
                continue
            if converted is None or self._is_within_limits(converted):
                return True
        return False

    def _is_within_limits(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        if self.above is not None and not value > self.above:
            return False
        if self.at_least is not None and not value >= self.at_least:
            return False
        return self.at_most is None or value <= self.at_most

    @property
    def wanted(self) -> str:
        """This says in words what a value must be, if the rule has no choices."""
        left_out = {"null", "int"} if "float" in self.types else {"null"}
        kinds = " or ".join(_TYPES[name][1] for name in self.types if name not in left_out)
        bounds = {"above": self.above, "of at least": self.at_least, "at most": self.at_most}
        limits = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
        return f"{kinds} {limits}".strip()


def version() -> str:
    """Return the version of MaxText that the rules are from."""
    return str(_toml("params.toml")["version"])


@cache
def rules() -> Mapping[str, Rule]:
    """Return the rule of each param. A param within a section has a dotted name, such as lora.lora_rank."""
    by_name = dict(_rules_in("params.toml"))
    for name, choices in LATE_CHOICES.items():
        by_name[name] = replace(by_name[name], choices=choices)
    return by_name


@cache
def rules_of_other_versions() -> Mapping[str, list[Rule]]:
    """Return the rules by which other versions allow a param or a value that `rules` does not."""
    by_name: dict[str, list[Rule]] = {}
    for name, rule in _rules_in("other_versions.toml"):
        by_name.setdefault(name, []).append(rule)
    return by_name


@cache
def set_by_models() -> Mapping[str, Mapping[str, Any]]:
    """Return the params that each `model_name` sets, without those that are lists."""
    by_model: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("set_by_models.json").read_bytes())
    return by_model


def _rules_in(file_name: str) -> Iterator[tuple[str, Rule]]:
    for table in _toml(file_name)["rules"]:
        keys: dict[str, Any] = {key: value for key, value in table.items() if key != "names"}
        for key in keys.keys() & {"types", "choices"}:
            keys[key] = tuple(keys[key])
        rule = Rule(**keys)
        for name in table["names"]:
            yield name, rule


@cache
def _toml(file_name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(file_name).read_text(encoding="utf-8"))


@cache
def _adapter(type_name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_TYPES[type_name][0])
