"""This module refuses the points of a tuning that are sure to fail, before they cost a trial."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from benchmarks.checks.static import static_findings
from benchmarks.errors import InputError
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import trainer_of

if TYPE_CHECKING:
    from xla_flags.compilers import Result

_MOST_REFUSED_IN_A_ROW = 50


class Screen:
    """A screen checks points against the trainer, the static checks and, if it is to be used, the compiler."""

    def __init__(self, base: Variant, use_compiler: bool, libtpu: str | None) -> None:
        self._base = base
        self._use_compiler = use_compiler
        self._libtpu = libtpu
        self._refusal_by_flags: dict[frozenset[object], str | None] = {}
        self._refused_in_a_row = 0

    @property
    def has_refused_too_many(self) -> bool:
        """Return whether to give up the search. Each refusal takes the compiler seconds."""
        return self._refused_in_a_row >= _MOST_REFUSED_IN_A_ROW

    def refusal(self, variant: Variant) -> str | None:
        """Return why the variant would fail, or None if it is worth a trial."""
        problems = _trainer_problems(variant)
        if problems:
            return problems[0]
        for finding in static_findings(variant):
            if finding.severity == "error":
                return finding.message
        if not self._use_compiler:
            return None

        flags = variant.flags.effect()
        if flags not in self._refusal_by_flags:
            self._refusal_by_flags[flags] = self._refusal_by_compiler(variant)
        refusal = self._refusal_by_flags[flags]
        if refusal:
            self._refused_in_a_row += 1
        else:
            self._refused_in_a_row = 0
        return refusal

    def caveat(self) -> str | None:
        """Compile the baseline, and return a warning if the compiler cannot screen the points in full."""
        from xla_flags.compilers import one_try_per_install

        with one_try_per_install() as failed_installs:
            reported = list(failed_installs.values())  # With --check, the command has already given these reasons.
            result = _compiled(self._base, self._libtpu)
        failures = [finding.message for finding in result.findings if finding.is_failed_install]
        if failures:
            unchecked = "No point can be checked with a compiler, so the TPU flags of every point are left unchecked."
            return unchecked if failures[0] in reported else f"{unchecked} {failures[0]}"

        why = " ".join(finding.message for finding in result.findings if finding.severity == "error")
        if result.status == "refused":
            return f"{result.compiler} refuses the baseline's own flags, so points are not skipped for that: {why}"
        if result.status == "not_checked":
            return f"No point can be checked with a compiler: {why}"
        return None

    def _refusal_by_compiler(self, variant: Variant) -> str | None:
        # The compiler here may not be the image's. An error that it finds in the baseline too is no reason to skip.
        for culprits, message in _errors(_compiled(variant, self._libtpu)).items():
            if culprits not in self._errors_in_baseline:
                return message
        return None

    @cached_property
    def _errors_in_baseline(self) -> dict[frozenset[str], str]:
        return _errors(_compiled(self._base, self._libtpu))


def _trainer_problems(variant: Variant) -> Sequence[str]:
    try:
        trainer_of(variant).resolve(variant.settings, None)
    except InputError as error:
        return error.problems
    return ()


def _compiled(variant: Variant, libtpu: str | None) -> "Result":
    from benchmarks.checks.compiler import compiler_result

    return compiler_result(variant, libtpu)


def _errors(result: "Result") -> dict[frozenset[str], str]:
    """Return the message of each of the compiler's errors, by the flags at fault."""
    errors = {}
    for finding in result.findings:
        if finding.severity == "error" and finding.kind != "not_checked":
            errors[frozenset(finding.flags)] = finding.message
    return errors
