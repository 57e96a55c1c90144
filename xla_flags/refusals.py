"""Combinations of flags that released compilers refuse. tests/system/libtpu checks this against the real ones."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from xla_flags.edits import FlagSet, PlacedFlag

_ASYNC_ALL_GATHER = "xla_enable_async_all_gather"
_FUSE_ALL_GATHER = "xla_tpu_enable_async_collective_fusion_fuse_all_gather"
_FUSION = "xla_tpu_enable_async_collective_fusion"
_CHIPS_WITHOUT_FUSION = ("tpu-v5p", "tpu-v6e")
_LAST_KNOWN_TO_ACCEPT = [0, 0, 42, 1]


class Refusal(NamedTuple):
    message: str
    flags: tuple[str, ...]


def known_refusals(flags: FlagSet, chip: str | None, libtpu: str | None = None) -> Iterator[Refusal]:
    """`libtpu` is the version, where it is known."""
    is_old = libtpu and [int(number) for number in re.findall(r"\d+", libtpu)] <= _LAST_KNOWN_TO_ACCEPT
    if chip not in _CHIPS_WITHOUT_FUSION or is_old:
        return
    compiled = {it.name: it for it in flags.flags if it.role in ("trainer", "proxy") and it.channel != "XLA_FLAGS"}
    pair = [compiled[name] for name in (_FUSE_ALL_GATHER, _ASYNC_ALL_GATHER) if name in compiled]
    if len(pair) == 2 and all(map(_is_on, pair)) and (_FUSION not in compiled or _is_on(compiled[_FUSION])):
        yield Refusal(
            f"libtpu 0.0.46, 0.0.53.3 and 0.0.55 refuse {pair[0].text} with {pair[1].text} on {chip}, and 0.0.42.1 "
            f"accepts them. They are set by {' and '.join(dict.fromkeys(it.source for it in pair))}. "
            "`slicebench check --libtpu VERSION` finds an edit that compiles.",
            tuple(it.text for it in pair),
        )


def _is_on(flag: PlacedFlag) -> bool:
    _, has_value, value = flag.text.lower().partition("=")
    return value in ("true", "t", "yes", "y", "1", "enabled") if has_value else not flag.text.startswith("--no")
