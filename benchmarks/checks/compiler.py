"""What the real compiler says of a variant's flags. It needs no accelerator, and answers are cached."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from xla_flags import PlacedFlag
from xla_flags.compilers import Finding, Fix, Result, check_tpu, check_xla


def compiler_result(variant: Variant, libtpu: str | Path | None = None) -> Result:
    """`libtpu` is a version or a path: by default the variant's, else the one that JAX would load here."""
    flags, platform = variant.flags.flags, variant.accelerator.platform
    if platform == "tpu":
        # Under Pathways each role is a program of its own, so one's flags must not mend another's.
        by_role = [[it for it in flags if it.role == role] for role in dict.fromkeys(it.role for it in flags)]
        return _joined([_on_tpu(variant, own, libtpu or variant.settings.libtpu) for own in by_role or [[]]])
    if platform == "neuron":
        why = Finding("not_checked", "Trainium's compiler is not on PyPI, so its flags cannot be checked here.")
        return Result("no compiler", "Trainium's flags are not checked", (why,) if flags else ())
    python = variant.settings.python if runs_on_this_machine(variant.settings) else None
    return check_xla(platform, [it.text for it in flags], python=python)


def runs_on_this_machine(settings: Settings) -> bool:
    return not settings.image and not settings.cluster.is_named


def _on_tpu(variant: Variant, flags: Sequence[PlacedFlag], libtpu: str | Path | None) -> Result:
    chip = variant.accelerator.chip
    for_libtpu = [it.text for it in flags if it.channel != "XLA_FLAGS"]
    # Pathways takes its flags as arguments, which may hold what libtpu's variable cannot.
    spaced = tuple(text for text in for_libtpu if len(text.split()) > 1)
    result = check_tpu(
        chip.name if chip else variant.accelerator.name,
        [text for text in for_libtpu if text not in spaced],
        [it.text for it in flags if it.channel == "XLA_FLAGS"],
        libtpu=libtpu,
    )
    if not spaced:
        return result
    left_out = Finding("not_checked", "libtpu cannot be given a value with a space in it.", spaced)
    return replace(result, findings=(*result.findings, left_out))


def _joined(results: Sequence[Result]) -> Result:
    fixes = [result.fix for result in results if result.status == "refused"]
    verified = [fix for fix in fixes if fix]
    fix = Fix(
        remove=tuple(dict.fromkeys(flag for it in verified for flag in it.remove)),
        add=tuple(dict.fromkeys(flag for it in verified for flag in it.add)),
    )
    return replace(
        results[0],
        findings=tuple(dict.fromkeys(finding for result in results for finding in result.findings)),
        fix=fix if fixes and fixes == verified else None,
        cached=all(result.cached for result in results),
    )
