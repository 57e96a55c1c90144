"""The recipe's `needs` lists what the user must still give. A real run is refused until then."""

from collections.abc import Iterator, Mapping
from typing import Any

from xla_flags import FlagSet


def unmet_needs(data: Mapping[str, Any], flags: FlagSet) -> Iterator[str]:
    """Yield a sentence for each entry that is not met. `data` holds the merged keys of one variant."""
    for need, explanation in (data.get("needs") or {}).items():
        if explanation is None:
            continue
        if need.startswith("--"):
            if not any(flag.name == need.removeprefix("--") for flag in flags.flags):
                yield f"The recipe needs the flag {need}, as in --add-xla-flag={need}=VALUE. {explanation}"
        elif need.startswith("$"):
            yield f"The recipe lacks what {need} stands for. {explanation} If that is nothing, delete it from `needs`."
        elif not _is_set(data, need):
            yield f"The recipe needs `{need}`, as in --set {need}=VALUE. {explanation}"


def _is_set(data: Any, dotted: str) -> bool:
    if not isinstance(data, Mapping):
        return False
    if dotted in data:  # The name of a param or of a label may hold dots.
        return data[dotted] is not None
    first, dot, rest = dotted.partition(".")
    return bool(dot) and _is_set(data.get(first), rest)
