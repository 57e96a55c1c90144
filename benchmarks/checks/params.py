"""Ask a variant's trainer which of its params it would refuse."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from benchmarks.checks.static import Finding
from benchmarks.spec.keys.checks import Checks
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import ParamProblem
from benchmarks.trainers.registry import is_only_on_paper, trainer_of


class ParamFindings(NamedTuple):
    line: str | None = None
    """This says how the params were checked. It is None for a trainer that cannot check them."""
    findings: tuple[Finding, ...] = ()
    has_params_elsewhere: bool = False
    """The trainer gets params that are not in `params`, so an estimate does not know the whole training."""


def check_params(variant: Variant, checks: Checks) -> ParamFindings:
    """Return an error for each param that is sure to be refused, and a warning for each that may be."""
    if is_only_on_paper(variant):
        return ParamFindings()
    answer = trainer_of(variant).check_params(variant)
    if answer is None:
        return ParamFindings()
    if not checks.params:
        return ParamFindings("not checked, as `check.params` is false", (), answer.has_params_elsewhere)
    findings = []
    for problem in answer.problems:
        if not any(fnmatchcase(problem.param, pattern) for pattern in checks.extra_params):
            findings.append(_finding(problem))
    return ParamFindings(answer.summary, tuple(findings), answer.has_params_elsewhere)


def _finding(problem: ParamProblem) -> Finding:
    message = f"{problem.message} If your fork or version takes it, add {problem.param} to `check.extra_params`."
    return Finding(severity="error" if problem.is_certain else "warning", message=message)
