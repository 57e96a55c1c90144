"""Recognise the combinations of flags that released compilers refuse.

tests/system/libtpu checks this against the real compilers.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from xla_flags.edits import FlagSet, PlacedFlag

_ASYNC_ALL_GATHER = "xla_enable_async_all_gather"
_FUSE_ALL_GATHER = "xla_tpu_enable_async_collective_fusion_fuse_all_gather"
_FUSION = "xla_tpu_enable_async_collective_fusion"
_LAST_KNOWN_TO_ACCEPT = [0, 0, 42, 1]


class Refusal(NamedTuple):
    message: str
    flags: tuple[str, ...]


def known_refusals(
    flags: FlagSet, chip: str, libtpu: str | None = None, *, refuses_fused_all_gather: bool
) -> Iterator[Refusal]:
    """Yield what libtpu is known to refuse for the chip. `libtpu` is its version, where that is known."""
    if not refuses_fused_all_gather or _is_old(libtpu):
        return
    compiled = {}
    for flag in flags.flags:
        if flag.role in ("trainer", "proxy") and flag.channel != "XLA_FLAGS":
            compiled[flag.name] = flag
    fuse = compiled.get(_FUSE_ALL_GATHER)
    asynchronous = compiled.get(_ASYNC_ALL_GATHER)
    if not (fuse and asynchronous and _is_on(fuse) and _is_on(asynchronous)):
        return
    if _FUSION in compiled and not _is_on(compiled[_FUSION]):  # Fusion as a whole is on by default.
        return
    sources = " and ".join(dict.fromkeys([fuse.source, asynchronous.source]))
    yield Refusal(
        f"libtpu 0.0.46, 0.0.53.3 and 0.0.55 refuse {fuse.text} with {asynchronous.text} on {chip}, and 0.0.42.1 "
        f"accepts them. They are set by {sources}. `slicebench check --libtpu VERSION` finds an edit that compiles.",
        (fuse.text, asynchronous.text),
    )


def _is_old(libtpu: str | None) -> bool:
    if not libtpu:
        return False
    numbers = [int(number) for number in re.findall(r"\d+", libtpu)]
    return numbers <= _LAST_KNOWN_TO_ACCEPT


def _is_on(flag: PlacedFlag) -> bool:
    _, equals, value = flag.text.lower().partition("=")
    if equals:
        return value in ("true", "t", "yes", "y", "1", "enabled")
    return not flag.text.startswith("--no")
