"""Find which bundles and models set each flag."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from benchmarks.catalogue import Model
from benchmarks.planning.definitions import Definitions
from runner.hardware.chips import CHIPS
from xla_flags import Bundle, Flag, Target, resolve
from xla_flags.parsing import name_and_value


@dataclass
class Setters:
    """These give the value that each bundle and each model sets, by its name."""

    bundles: dict[str, str] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)


def setters_by_flag(definitions: Definitions) -> dict[str, Setters]:
    """A model counts with the flags of its bundles, with or without Pathways, less those that it removes."""
    found: dict[str, Setters] = defaultdict(Setters)
    for bundle in definitions.bundles.values():
        for flag in _flags_of_bundle(bundle):
            found[flag.name].bundles[bundle.name] = _spoken(flag.value)
    for model in definitions.models.values():
        for name, value in _values_of_model(model, definitions.bundles).items():
            found[name].models[model.name] = value
    return dict(found)


def _flags_of_bundle(bundle: Bundle) -> Iterable[Flag]:
    if bundle.channel == "NEURON_CC_FLAGS":
        return []
    if bundle.parameter:
        flags = tuple(flag.replace("{}", bundle.parameter) for flag in bundle.flags)
        bundle = replace(bundle, flags=flags)
    return bundle.parsed()


def _values_of_model(model: Model, bundles: Mapping[str, Bundle]) -> dict[str, str]:
    platform = CHIPS[model.tuned_for].platform if model.tuned_for else "tpu"
    targets = [Target(platform)]
    if platform == "tpu":
        targets.append(Target(platform, pathways=True))
    values: dict[str, str] = {}
    for target in targets:
        for flag in resolve(model.edits, target, bundles).flags:
            if flag.channel != "NEURON_CC_FLAGS":
                name, value = name_and_value(flag.text)
                values.setdefault(name, _spoken(value))
    return values


def _spoken(value: str | None) -> str:
    return "true" if value is None else value
