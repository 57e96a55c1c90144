"""Find the faults of a variant that show without running anything."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Literal

from benchmarks.checks.artifacts import artifact_warnings
from benchmarks.checks.compile_cache import compile_cache_warnings
from benchmarks.checks.networks import network_warnings
from benchmarks.checks.pathways import pathways_warnings
from benchmarks.errors import InputError
from benchmarks.planning.command_flags import shadowed_edits
from benchmarks.planning.flag_explanation import warn_of_shell_text
from benchmarks.planning.trainers_flags import with_trainers_flags
from benchmarks.record import Record
from benchmarks.spec.keys.flag_edits import OwnBundle
from benchmarks.spec.variant import Variant, all_bundles
from benchmarks.trainers.registry import trainer_of
from xla_flags import FlagError, FlagSet, PlacedFlag
from xla_flags.refusals import known_refusals
from xla_flags.routing import ROLES, platform_of


class Finding(Record):
    severity: Literal["error", "warning"]
    message: str
    flags: tuple[str, ...] = ()


def static_findings(variant: Variant, with_known_refusals: bool = True) -> Iterator[Finding]:
    """Yield errors for what is certain to fail, and warnings for the rest.

    Leave out the known refusals where the real compiler is going to be asked.
    """
    settings = variant.settings
    own_bundles = tuple(settings.bundles.items())
    yield from _flag_findings(_ByIdentity(variant.flags), variant.accelerator.platform, own_bundles)
    for message in shadowed_edits(variant):
        yield Finding(severity="error", message=message)
    if with_known_refusals:
        yield from known_refusal_findings(variant)
    for message in chain(pathways_warnings(settings), network_warnings(settings), compile_cache_warnings(variant)):
        yield Finding(severity="warning", message=message)
    try:
        for message in chain(variant.cautions, artifact_warnings(variant), trainer_of(variant).warnings(variant)):
            yield Finding(severity="warning", message=message)
    except InputError as error:
        for problem in error.problems:
            yield Finding(severity="error", message=problem)


def known_refusal_findings(variant: Variant) -> tuple[Finding, ...]:
    """Return a warning for each combination of the variant's flags that released compilers refuse."""
    chip = variant.accelerator.chip
    if not (chip and chip.tpu and chip.tpu.refuses_fused_all_gather):
        return ()
    flags = _ByIdentity(with_trainers_flags(variant))
    return _refusal_findings(flags, chip.name, variant.settings.libtpu, chip.tpu.refuses_fused_all_gather)


class _ByIdentity:
    """This is a cache key. Variants with equal edits share one FlagSet, and hashing its flags would be slow."""

    def __init__(self, flags: FlagSet) -> None:
        self.flags = flags

    def __hash__(self) -> int:
        return id(self.flags)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.flags is self.flags


@lru_cache(maxsize=256)
def _refusal_findings(
    key: _ByIdentity, chip: str, libtpu: str | None, refuses_fused_all_gather: bool
) -> tuple[Finding, ...]:
    refusals = known_refusals(key.flags, chip, libtpu, refuses_fused_all_gather=refuses_fused_all_gather)
    return tuple(Finding(severity="warning", message=refusal.message, flags=refusal.flags) for refusal in refusals)


@lru_cache(maxsize=256)
def _flag_findings(
    key: _ByIdentity, platform: str, own_bundles: tuple[tuple[str, OwnBundle], ...]
) -> tuple[Finding, ...]:
    return (*_misplaced_flags(key.flags, platform), *_misplaced_bundles(key.flags, platform, dict(own_bundles)))


def _misplaced_flags(flags: FlagSet, platform: str) -> Iterator[Finding]:
    for flag in flags.flags:
        meant_for = platform_of(flag.name)
        subject = f"{flag.text}, set by {flag.source},"
        if meant_for == "tpu" and flag.channel == "XLA_FLAGS":
            place = f"the {flag.role}'s XLA_FLAGS" if platform == "tpu" else f"a {platform} workload"
            message = f"{subject} is for the TPU compiler, and is fatal in {place}. Remove or move it."
            yield Finding(severity="error", message=message, flags=(flag.text,))
        elif meant_for not in (None, platform):
            message = f"{subject} is for {meant_for}, and has no effect on {platform}"
            if flag.channel != "XLA_FLAGS":
                message += ", if its compiler takes it at all"
            yield Finding(severity="warning", message=f"{message}.", flags=(flag.text,))
        if warning := warn_of_shell_text(flag):
            yield Finding(severity="warning", message=warning, flags=(flag.text,))
    try:
        for role in ROLES:
            flags.env(role)  # This raises for a value that its variable cannot hold.
    except FlagError as error:
        yield Finding(severity="error", message=str(error))


def _misplaced_bundles(flags: FlagSet, platform: str, own_bundles: dict[str, OwnBundle]) -> Iterator[Finding]:
    """Where a flag's name does not give its platform, go by the platforms of its bundle."""
    by_bundle: dict[str, list[PlacedFlag]] = {}
    for flag in flags.flags:
        if flag.bundle and platform_of(flag.name) is None:
            by_bundle.setdefault(flag.bundle, []).append(flag)
    bundles = all_bundles(own_bundles)
    for name, members in by_bundle.items():
        platforms = bundles[name.partition("=")[0]].platforms
        if platforms and platform not in platforms:
            source = members[-1].source
            message = f"The {source} is for {' and '.join(platforms)}, not {platform}: --remove-xla-bundle {name}"
            yield Finding(severity="warning", message=message, flags=tuple(flag.text for flag in members))
