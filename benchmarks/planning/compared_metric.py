"""Check that `compare_by` names a metric, and that all the variants of a run mean the same by it."""

import re
from collections.abc import Sequence

from benchmarks.errors import InputError
from benchmarks.spec.keys.metrics import BUILT_IN_METRICS, LABEL_SEPARATOR, MetricInfo, MetricKeys
from benchmarks.spec.layers import Layer
from benchmarks.spec.variant import Variant
from xla_flags.spelling import did_you_mean


def check_compared_metric(variants: Sequence[Variant], layers: Sequence[Layer]) -> None:
    """Raise InputError unless every variant is compared by the same known metric. `layers` give the error's line."""
    first = variants[0]
    for variant in variants:
        problem = _problem_with_name(variant.settings)
        if problem:
            raise InputError(_at_its_line(problem, variant.settings.compare_by, layers))
        _refuse_difference(first, variant)


def _problem_with_name(keys: MetricKeys) -> str | None:
    name, separator, label = keys.compare_by.partition(LABEL_SEPARATOR)
    known = list(dict.fromkeys([*keys.metrics, *BUILT_IN_METRICS]))
    if name not in known:
        hint = did_you_mean(name, known) or " Define it under `metrics`."
        return f"{name} is not a metric.{hint} The metrics are {', '.join(known)}."
    if not separator:
        return None
    own = keys.metrics.get(name)
    if not own or "label" not in re.compile(own.pattern).groupindex:
        return f"{name} has no labels. Compare by {name}, or give it a pattern with the group (?P<label>...)."
    if not label:
        return f"the label after {name}{separator} is missing. Add it, as in {name}{separator}1GiB."
    return None


def _at_its_line(problem: str, compare_by: str, layers: Sequence[Layer]) -> str:
    for layer in reversed(layers):
        if layer.data.get("compare_by") == compare_by:
            return layer.problem(("compare_by",), problem)
    return f"compare_by: {problem}"


def _refuse_difference(first: Variant, other: Variant) -> None:
    first_metric = first.settings.compared_metric
    other_metric = other.settings.compared_metric
    if first_metric != other_metric:
        raise InputError(
            f"`{first.name}` is compared by {_described(first_metric)}, and `{other.name}` by "
            f"{_described(other_metric)}. A run has one `compare_by`, with one unit and one direction. Give all "
            "variants the same, or make a run for each."
        )


def _described(metric: MetricInfo) -> str:
    unit = f"in {metric.unit}, " if metric.unit else ""
    return f"{metric.name} ({unit}{metric.better} is better)"
