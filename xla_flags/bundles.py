"""A bundle is a named group of flags that serve one purpose. The built-in ones are in the TOML files here."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

from xla_flags.errors import FlagError
from xla_flags.parsing import Flag, parse_flags, parse_neuron_flags
from xla_flags.routing import Channel
from xla_flags.spelling import did_you_mean


@dataclass(frozen=True)
class Bundle:
    name: str
    flags: tuple[str, ...]
    purpose: str = ""
    platforms: tuple[str, ...] = ()
    """This is empty if the bundle is for any platform."""
    parameter: str | None = None
    """This says what the whole number in `name=NUMBER` means. That number takes the place of `{}` in the flags."""
    channel: Channel | None = None
    upstream: str | None = None
    """This is MaxText's name for it, which is accepted too."""

    def parsed(self) -> list[Flag]:
        parse = parse_neuron_flags if self.channel == "NEURON_CC_FLAGS" else parse_flags
        flags: list[Flag] = []
        for text in self.flags:
            flags += parse(text)
        return flags


def _built_in(file_name: str) -> dict[str, Bundle]:
    table = tomllib.loads(Path(__file__).with_name(file_name).read_text(encoding="utf-8"))
    bundles: dict[str, Bundle] = {}
    for name, row in table.items():
        flags = list(row.pop("flags"))
        for included in row.pop("includes", ()):
            flags += bundles[included].flags
        platforms = tuple(row.pop("platforms"))
        bundles[name] = Bundle(name, tuple(flags), platforms=platforms, **row)
    return bundles


_FIRST_BUNDLES = _built_in("bundles.toml")
RESERVED_NAMES = frozenset(_FIRST_BUNDLES)
"""No bundle of a user's may have one of these names. The other built-in ones came later, and give way to a user's."""
BUNDLES: Mapping[str, Bundle] = MappingProxyType(_FIRST_BUNDLES | _built_in("ironwood_bundles.toml"))
_UPSTREAM_NAMES = {bundle.upstream.lower(): name for name, bundle in BUNDLES.items() if bundle.upstream}


def fold(name: str) -> str:
    """Return a bundle's name in its standard form. Case is ignored, `-` is `_`, and `upstream` names become ours."""
    folded = name.strip().lower().replace("-", "_")
    return _UPSTREAM_NAMES.get(folded, folded)


def is_bundle(name: str, bundles: Mapping[str, Bundle] = BUNDLES) -> bool:
    return fold(name.partition("=")[0]) in bundles


def find_bundle(name: str, bundles: Mapping[str, Bundle] = BUNDLES) -> Bundle:
    """Return the bundle `name`, or `name=NUMBER` with its parameter filled in."""
    name, equals, argument = name.partition("=")
    bundle = bundles.get(fold(name))
    if bundle is None:
        raise FlagError(
            f"There is no bundle {name!r}.{did_you_mean(fold(name), bundles)} `slicebench flags list` shows them all."
        )
    if bundle.parameter is None:
        if equals:
            raise FlagError(f"The bundle {bundle.name} takes no value. Drop ={argument}.")
        return bundle
    if not (argument.isascii() and argument.isdigit()):
        raise FlagError(f"The bundle {bundle.name} needs a whole number: write {bundle.name}={bundle.parameter}.")
    flags = tuple(flag.replace("{}", argument) for flag in bundle.flags)
    return replace(bundle, name=f"{bundle.name}={argument}", flags=flags, parameter=None)
