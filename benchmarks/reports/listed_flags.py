"""Word a flag of a compiler's list, and who sets it, for `flags search` and `flags diff`."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.planning.flag_setters import Setters
from xla_flags.compilers.flag_lists.listed import ListedFlag
from xla_flags.compilers.flag_lists.set_by_jax import SET_BY_JAX

_MOST_NAMES = 3
_EMPTY = '""'


def default_as_json(flag: ListedFlag) -> dict[str, Any]:
    return {"type": flag.type, "default": flag.default, "default_kind": flag.default_kind}


def setters_as_json(name: str, setters: Mapping[str, Setters]) -> dict[str, Any]:
    found = setters.get(name, Setters())
    return {"bundles": found.bundles, "models": found.models, "set_by_jax": SET_BY_JAX.get(name)}


def flag_as_json(flag: ListedFlag, setters: Mapping[str, Setters]) -> dict[str, Any]:
    return {"name": flag.name, **default_as_json(flag), **setters_as_json(flag.name, setters)}


def spoken_default(flag: ListedFlag) -> str:
    if flag.default_kind == "unset" and flag.read_as:
        return f"unset (read as {flag.read_as})"
    if flag.default is None:
        return flag.default_kind
    return flag.default or _EMPTY


def flag_line(flag: ListedFlag) -> str:
    if flag.type == "unknown":
        return f"--{flag.name}  type unknown, default {spoken_default(flag)}"
    return f"--{flag.name}  {flag.type}, default {spoken_default(flag)}"


def setter_lines(name: str, setters: Mapping[str, Setters]) -> Iterator[str]:
    """Yield a line for each value that bundles or models give the flag, and one if JAX sets it."""
    found = setters.get(name, Setters())
    for value in dict.fromkeys([*found.bundles.values(), *found.models.values()]):
        parts = []
        for kind, values in (("bundle", found.bundles), ("model", found.models)):
            names = [setter for setter in values if values[setter] == value]
            if names:
                parts.append(_named(kind, names))
        yield f"set to {value or _EMPTY} by {'; '.join(parts)}"
    if name in SET_BY_JAX:
        yield SET_BY_JAX[name]


def _named(kind: str, names: list[str]) -> str:
    if len(names) == 1:
        return f"{kind} {names[0]}"
    text = f"{kind}s {', '.join(names[:_MOST_NAMES])}"
    if len(names) > _MOST_NAMES:
        text += f" and {len(names) - _MOST_NAMES} more"
    return text
