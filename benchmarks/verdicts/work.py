"""This module notices when two sides' steps do different amounts of work, and nothing measures how much."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.spec.variant import Variant
from benchmarks.verdicts.cost import BY_TOKENS
from benchmarks.verdicts.sides import VariantTrials

_NAME_OF_A_SIZE = re.compile(
    r"batch|accum|(seq|sequence|target|context|ctx|max)[_-]?len|(^|[_.-])([gm]?bsz?|seq|ctx)$", re.IGNORECASE
)
_NO_SIZE_OF_A_STEP = re.compile(r"eval|valid|norm|prefetch|batches|_start|_increment", re.IGNORECASE)
_PART_OF_A_BATCH = re.compile(r"micro|mbs", re.IGNORECASE)
_WHOLE_BATCH = re.compile(r"(global|per_device|train)_batch|gbs", re.IGNORECASE)
_NUMBER = r"\d+(?:\.\d+)?[kK]?"
_OPTION_WITH_A_NUMBER = re.compile(rf"(?<![\w.-])([\w.-]{{1,100}})[= ]({_NUMBER})(?![\w.])")


def differing_sizes(one: Variant, other: Variant) -> dict[str, tuple[float | None, float | None]]:
    """Return the batch sizes and sequence lengths in which the variants differ, by name, with the value of each."""
    ours = _sizes(one)
    theirs = _sizes(other)
    pairs = {name: (ours.get(name), theirs.get(name)) for name in ours | theirs}
    differing = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    # A microbatch only says how a step is cut up, if the recipe also says how large the whole step is.
    if one.settings.tokens_per_step or any(_WHOLE_BATCH.search(name.replace("-", "_")) for name in pairs):
        return {name: pair for name, pair in differing.items() if not _PART_OF_A_BATCH.search(name)}
    return differing


def unmeasured_sizes(side: VariantTrials, baseline: VariantTrials) -> list[str]:
    """Return the names of the sizes that differ, if the sides' costs take no account of them."""
    sizes = differing_sizes(side.variant, baseline.variant)
    if not sizes or not all(map(BY_TOKENS.has_cost, [*side.measured, *baseline.measured])):
        return list(sizes)
    tokens_per_step = side.variant.settings.tokens_per_step
    if not tokens_per_step or tokens_per_step != baseline.variant.settings.tokens_per_step:
        return []
    if not (_counts_by_recipe(side) and _counts_by_recipe(baseline)):
        return []
    # Twice the batch at half the length is the same number of tokens.
    our_product = math.prod(ours or 1 for ours, _ in sizes.values())
    their_product = math.prod(theirs or 1 for _, theirs in sizes.values())
    return [] if our_product == their_product else list(sizes)


def _counts_by_recipe(side: VariantTrials) -> bool:
    """Return whether the side's tokens are those of `tokens_per_step`, and not ones that its trainer logged."""
    trial = side.measured[0]
    tokens = (trial.tokens_per_s_per_chip or 0) * (trial.step_time_s or 0) * side.variant.chips
    return math.isclose(tokens, side.variant.settings.tokens_per_step or 0)


def _sizes(variant: Variant) -> dict[str, float]:
    settings = variant.settings
    named_values = [*_flattened(settings.params, "params."), *_flattened(settings.env_of("trainer"), "env.")]
    named_values += _OPTION_WITH_A_NUMBER.findall(" ".join(settings.command or ()))
    sizes = {}
    for name, value in named_values:
        text = str(value).lower()
        if _NAME_OF_A_SIZE.search(name) and not _NO_SIZE_OF_A_STEP.search(name) and re.fullmatch(_NUMBER, text):
            sizes[name] = float(text.removesuffix("k")) * (1024 if text.endswith("k") else 1)
    return sizes


def _flattened(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
