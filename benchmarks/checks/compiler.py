"""Ask the real compiler about a variant's flags. This needs no accelerator, and answers are cached."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from xla_flags import PlacedFlag
from xla_flags.compilers import Finding, Fix, Result, check_tpu, check_xla


def compiler_result(variant: Variant, libtpu: str | Path | None = None) -> Result:
    """Return the compiler's answer. Every check, tuning and bisection asks through this function.

    `libtpu` is a version or a path. By default it is the variant's, or else the one that JAX would load here.
    """
    flags = variant.flags.flags
    platform = variant.accelerator.platform
    if platform == "tpu":
        libtpu = libtpu or variant.settings.libtpu
        # Under Pathways each role is a program of its own, so the flags of one must not mend those of another.
        results = [_on_tpu(variant, flags_of_role, libtpu) for flags_of_role in _by_role(flags)]
        return _joined(results)
    if platform == "neuron":
        why = Finding("not_checked", "Trainium's compiler is not on PyPI, so its flags cannot be checked here.")
        findings = (why,) if flags else ()
        return Result("no compiler", "Trainium's flags are not checked", findings)
    return check_xla(platform, [flag.text for flag in flags], python=python_with_jaxlib(variant.settings))


def python_with_jaxlib(settings: Settings) -> str | None:
    """Return the Python whose jaxlib checks flags for CPU and GPU, or None for the one that runs now."""
    return settings.python if runs_on_this_machine(settings) else None


def smallest_topology(variant: Variant) -> str | None:
    """Return libtpu's name for the smallest slice of the variant's TPU, or None if that chip is not known."""
    chip = variant.accelerator.chip
    if chip and chip.tpu:
        return f"{chip.tpu.libtpu_name}:{chip.tpu.smallest_topology}"
    return None


def runs_on_this_machine(settings: Settings) -> bool:
    return not settings.image and not settings.cluster.is_named


def _by_role(flags: Sequence[PlacedFlag]) -> list[list[PlacedFlag]]:
    """Return the flags of each role. With no flags there is one empty list, so that the compiler is still asked."""
    by_role: dict[str, list[PlacedFlag]] = {}
    for flag in flags:
        by_role.setdefault(flag.role, []).append(flag)
    return list(by_role.values()) or [[]]


def _on_tpu(variant: Variant, flags: Sequence[PlacedFlag], libtpu: str | Path | None) -> Result:
    for_xla = []
    for_libtpu = []
    with_spaces = []
    for flag in flags:
        if flag.channel == "XLA_FLAGS":
            for_xla.append(flag.text)
        elif len(flag.text.split()) > 1:
            # Pathways takes its flags as arguments, which may hold what libtpu's variable cannot.
            with_spaces.append(flag.text)
        else:
            for_libtpu.append(flag.text)
    chip = variant.accelerator.chip
    topology = smallest_topology(variant)
    if chip and topology:
        result = check_tpu(chip.name, for_libtpu, for_xla, topology=topology, libtpu=libtpu)
    else:
        result = check_tpu(variant.accelerator.name, for_libtpu, for_xla, libtpu=libtpu)
    if not with_spaces:
        return result
    left_out = Finding("not_checked", "libtpu cannot be given a value with a space in it.", tuple(with_spaces))
    return replace(result, findings=(*result.findings, left_out))


def _joined(results: Sequence[Result]) -> Result:
    findings: list[Finding] = []
    for result in results:
        findings += result.findings
    return replace(
        results[0],
        findings=tuple(dict.fromkeys(findings)),
        fix=_joined_fix(results),
        cached=all(result.cached for result in results),
    )


def _joined_fix(results: Sequence[Result]) -> Fix | None:
    """Return one edit for all the roles that were refused, or None unless each of them has a fix."""
    refused = [result for result in results if result.status == "refused"]
    if not refused:
        return None
    to_remove: list[str] = []
    to_add: list[str] = []
    for result in refused:
        if result.fix is None:
            return None
        to_remove += result.fix.remove
        to_add += result.fix.add
    return Fix(remove=tuple(dict.fromkeys(to_remove)), add=tuple(dict.fromkeys(to_add)))
