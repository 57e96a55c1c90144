"""Say why MaxText would refuse one param. What its parser does to a value is from its configs/pyconfig.py."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from benchmarks.spec.layers import is_reference
from benchmarks.spec.recipe import Settings
from benchmarks.spec.secrets_in_text import PLACEHOLDER_START
from benchmarks.trainers.maxtext.known_params.files import Checkout
from benchmarks.trainers.maxtext.known_params.rules import Rule, rules, rules_of_other_versions, version
from xla_flags.spelling import did_you_mean

_ONE_TEXT_IS_A_LIST = ("train_data_columns", "eval_data_columns", "trainable_parameters_mask", "adamw_mask")
_NONE_IS_EMPTY_TEXT = ("run_name", "dump_hlo_local_module_name", "dump_hlo_module_name", "tokenizer_path")
_IN_ANY_CASE = ("context_parallel_strategy",)
_SECTIONS = ("dpo", "lora")
_USUAL_DTYPES = ("", "bfloat16", "float16", "float32")
_LONGEST_VALUE = 60


class Refusal(NamedTuple):
    reason: str
    other_versions: str = ""
    """The versions of MaxText that would take it."""


def authority(checkout: Checkout | None) -> str:
    """Return the name of the MaxText that the params are checked against."""
    return f"the MaxText in {checkout.package}" if checkout else f"MaxText {version()}"


def with_sections_opened(params: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each param's name and value. Those within a section, such as `lora`, get dotted names."""
    for name, value in params.items():
        if name in _SECTIONS and isinstance(value, dict):
            for inner_name, inner_value in value.items():
                yield f"{name}.{inner_name}", inner_value
        else:
            yield name, value


def refusal_of(name: str, value: Any, checkout: Checkout | None) -> Refusal | None:
    """Return why MaxText would refuse the param, or None if it would take it."""
    if not _is_known(name, checkout):
        return _refusal_of_name(name, checkout)
    rule = rules().get(name)
    if rule is None or is_unknown_here(value):
        return None
    if name == "mu_dtype" and isinstance(value, str) and not _is_dtype(value):
        rule = Rule(("str",), _USUAL_DTYPES)
    parsed = _as_parsed(name, value)
    if rule.allows(parsed):
        return None
    if checkout and rule.choices and isinstance(parsed, str) and checkout.mentions(parsed):
        return None
    other_versions = [other.versions for other in rules_of_other_versions().get(name, ()) if other.allows(parsed)]
    reason = f"{authority(checkout)} does not allow {shown(value)}."
    if other_versions:
        return Refusal(reason, other_versions[0])
    return Refusal(reason + _advice(rule, value))


def is_unknown_here(value: Any) -> bool:
    """Say whether the value is or holds a secret, which is filled in only when a trial starts."""
    if isinstance(value, dict):
        return is_reference(value)
    return isinstance(value, str) and PLACEHOLDER_START in value


def shown(value: Any) -> str:
    """Return the value as a recipe would write it."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _LONGEST_VALUE:
        return f"{text[:_LONGEST_VALUE]}..."
    return text


@lru_cache(maxsize=256)
def nearest_name(name: str, checkout: Checkout | None) -> str:
    """Return a sentence that suggests the nearest real param, or empty text if none is near."""
    return did_you_mean(name.lower(), _names(checkout))


def _names(checkout: Checkout | None) -> list[str]:
    return sorted(checkout.names if checkout else rules())


def _is_known(name: str, checkout: Checkout | None) -> bool:
    outer_name = name.partition(".")[0]
    if checkout:
        return outer_name in checkout.names
    if name in rules():
        return True
    outer_rule = rules().get(outer_name)
    return outer_rule is not None and outer_rule.allows({})


def _refusal_of_name(name: str, checkout: Checkout | None) -> Refusal:
    reason = f"{authority(checkout)} has no such param."
    if checkout:
        if name in rules() or name in rules_of_other_versions():
            reason += " Other versions of MaxText have it."
    elif name in rules_of_other_versions():
        return Refusal(reason, rules_of_other_versions()[name][0].versions)
    return Refusal(reason + _advice_on_name(name, checkout))


def _advice_on_name(name: str, checkout: Checkout | None) -> str:
    completions = [known for known in _names(checkout) if f"{known}_".startswith(f"{name.lower()}_")]
    if completions:
        return f" Did you mean {min(completions, key=len)}?"
    if name in Settings.model_fields:
        return f" Leave it out of `params`: the recipe has a key `{name}` of its own."
    return nearest_name(name, checkout)


def _as_parsed(name: str, value: Any) -> Any:
    """Return the value as MaxText hands it to its types."""
    if "." in name:
        return value  # MaxText changes nothing within a section.
    if isinstance(value, str) and value.lower() == "none":
        value = None
    if value is None and name in _NONE_IS_EMPTY_TEXT:
        return ""
    if isinstance(value, str) and name in _IN_ANY_CASE:
        return value.lower()
    if isinstance(value, str) and name in _ONE_TEXT_IS_A_LIST:
        return [value]
    if isinstance(value, str) and name == "constant_bound_config":
        return _numbers_in(value)
    return value


def _numbers_in(text: str) -> list[float] | str:
    """Return the numbers that commas separate, or the text itself if it holds anything else."""
    if not text:
        return []
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        return text


def _is_dtype(name: str) -> bool:
    """MaxText gives `mu_dtype` to NumPy, which has many names for each type."""
    if name in _USUAL_DTYPES:
        return True
    import ml_dtypes  # noqa: F401  It adds JAX's own types to NumPy.
    import numpy

    try:
        numpy.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        return False
    return True


def _advice(rule: Rule, value: Any) -> str:
    if not rule.choices:
        if "str" in rule.types and isinstance(value, int | float):
            return " Put it in quotes, to make it text."
        return f" Give {rule.wanted}."
    choices = [str(choice) or '""' for choice in rule.choices]
    in_another_case = [choice for choice in choices if choice.lower() == str(value).lower()]
    if in_another_case:
        return f" Did you mean {in_another_case[0]}?"
    return did_you_mean(str(value), choices) or f" The choices are {', '.join(choices)}."
