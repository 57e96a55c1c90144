"""Refuse a tuning's doomed points before they cost a trial."""

from functools import cached_property
from typing import TYPE_CHECKING

from benchmarks.checks.static import static_findings
from benchmarks.experiments.space import trainer_problems
from benchmarks.spec.variant import Variant

if TYPE_CHECKING:
    from xla_flags.compilers import Result

_MOST_REFUSED_IN_A_ROW = 50


class Screen:
    def __init__(self, base: Variant, use_compiler: bool, libtpu: str | None) -> None:
        self._base, self._use_compiler, self._libtpu = base, use_compiler, libtpu
        self._refused: dict[frozenset[object], str | None] = {}
        self._refused_in_a_row = 0

    @property
    def is_worn_out(self) -> bool:
        """Each of the compiler's refusals takes seconds, so a space that is nearly all refused is given up."""
        return self._refused_in_a_row >= _MOST_REFUSED_IN_A_ROW

    def refusal(self, variant: Variant) -> str | None:
        problems = trainer_problems(variant) or [
            it.message for it in static_findings(variant) if it.severity == "error"
        ]
        if problems or not self._use_compiler:
            return problems[0] if problems else None
        flags = variant.flags.effect()
        if flags not in self._refused:
            # The compiler here may not be the image's. What it holds against the baseline too is no reason to skip.
            errors = _errors(_compiled(variant, self._libtpu))
            new = (text for culprits, text in errors.items() if culprits not in self._in_baseline)
            self._refused[flags] = next(new, None)
        self._refused_in_a_row = self._refused_in_a_row + 1 if self._refused[flags] else 0
        return self._refused[flags]

    def caveat(self) -> str | None:
        from xla_flags.compilers import one_try_per_install

        with one_try_per_install() as failed_installs:
            reported = list(failed_installs.values())  # With --check, the command has already given these reasons.
            result = _compiled(self._base, self._libtpu)
        if failure := next((finding for finding in result.findings if finding.is_failed_install), None):
            unchecked = "No point can be checked with a compiler, so the TPU flags of every point are left unchecked."
            return unchecked if failure.message in reported else f"{unchecked} {failure.message}"
        why = " ".join(it.message for it in result.findings if it.severity == "error")
        if result.status == "refused":
            return f"{result.compiler} refuses the baseline's own flags, so points are not skipped for that: {why}"
        return f"No point can be checked with a compiler: {why}" if result.status == "not_checked" else None

    @cached_property
    def _in_baseline(self) -> dict[frozenset[str], str]:
        return _errors(_compiled(self._base, self._libtpu))


def _compiled(variant: Variant, libtpu: str | None) -> "Result":
    from benchmarks.checks.compiler import compiler_result

    return compiler_result(variant, libtpu)


def _errors(result: "Result") -> dict[frozenset[str], str]:
    errors = (it for it in result.findings if it.severity == "error" and it.kind != "not_checked")
    return {frozenset(it.flags): it.message for it in errors}
