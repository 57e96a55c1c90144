"""What can be told of a variant without running anything."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Literal

from benchmarks.errors import InputError
from benchmarks.record import Record
from benchmarks.spec.keys.flag_edits import OwnBundle
from benchmarks.spec.variant import Variant, all_bundles, target_of
from benchmarks.trainers.registry import trainer_of
from xla_flags import FlagError, FlagSet
from xla_flags.refusals import known_refusals
from xla_flags.routing import ROLES, platform_of


class Finding(Record):
    severity: Literal["error", "warning"]
    message: str
    flags: tuple[str, ...] = ()


def static_findings(variant: Variant, with_known_refusals: bool = True) -> Iterator[Finding]:
    """Errors are for what is certain to fail. Known refusals are of no use where the real compiler is asked."""
    accelerator, settings = variant.accelerator, variant.settings
    chip = accelerator.chip.name if accelerator.chip and with_known_refusals else None
    own_bundles = tuple(settings.bundles.items())
    yield from _flag_findings(_Same(variant.flags), accelerator.platform, chip, settings.libtpu, own_bundles)
    platforms = settings.env_of("trainer").get("JAX_PLATFORMS", "proxy")
    if platforms != "proxy" and target_of(settings).pathways:
        message = f"env.JAX_PLATFORMS is {platforms}, so the trainer would not use Pathways, which needs `proxy` there."
        yield Finding(severity="warning", message=message)
    try:
        for message in chain(variant.cautions, trainer_of(variant).warnings(variant)):
            yield Finding(severity="warning", message=message)
    except InputError as error:
        yield from (Finding(severity="error", message=problem) for problem in error.problems)


class _Same:
    """A cache key by identity. Variants with equal edits share one FlagSet, and hashing its flags would be slow."""

    def __init__(self, flags: FlagSet) -> None:
        self.flags = flags

    def __hash__(self) -> int:
        return id(self.flags)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.flags is self.flags


@lru_cache(maxsize=256)
def _flag_findings(
    same: _Same, platform: str, chip: str | None, libtpu: str | None, own_bundles: tuple[tuple[str, OwnBundle], ...]
) -> tuple[Finding, ...]:
    flags = same.flags
    refusals = (
        Finding(severity="warning", message=it.message, flags=it.flags) for it in known_refusals(flags, chip, libtpu)
    )
    return (*_misplaced_flags(flags, platform), *_misplaced_bundles(flags, platform, dict(own_bundles)), *refusals)


def _misplaced_flags(flags: FlagSet, platform: str) -> Iterator[Finding]:
    for flag in flags.flags:
        meant_for, named = platform_of(flag.name), f"{flag.text}, set by {flag.source},"
        if meant_for == "tpu" and flag.channel == "XLA_FLAGS":
            place = f"the {flag.role}'s XLA_FLAGS" if platform == "tpu" else f"a {platform} workload"
            message = f"{named} is for the TPU compiler, and is fatal in {place}. Remove or move it."
            yield Finding(severity="error", message=message, flags=(flag.text,))
        elif meant_for not in (None, platform):
            risk = ", if its compiler takes it at all" * (flag.channel != "XLA_FLAGS")
            message = f"{named} is for {meant_for}, and has no effect on {platform}{risk}."
            yield Finding(severity="warning", message=message, flags=(flag.text,))
        if variable := re.search(r"\$(\{[A-Za-z_]\w*\}|[A-Z_]\w*)", flag.text):
            message = f"{named} arrives as it is written: no shell expands {variable[0]}."
            yield Finding(severity="warning", message=message, flags=(flag.text,))
    try:
        for role in ROLES:
            flags.env(role)
    except FlagError as error:
        yield Finding(severity="error", message=str(error))


def _misplaced_bundles(flags: FlagSet, platform: str, own: dict[str, OwnBundle]) -> Iterator[Finding]:
    """For the flags whose names do not tell their platform."""
    bundles, unnamed = all_bundles(own), [it for it in flags.flags if it.bundle and platform_of(it.name) is None]
    for name, source in {str(it.bundle): it.source for it in unnamed}.items():
        platforms = bundles[name.partition("=")[0]].platforms
        if platforms and platform not in platforms:
            message = f"The {source} is for {' and '.join(platforms)}, not {platform}: --remove-xla-bundle {name}"
            texts = tuple(it.text for it in unnamed if it.bundle == name)
            yield Finding(severity="warning", message=message, flags=texts)
