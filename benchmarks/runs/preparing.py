"""From a request to a plan that has passed its checks."""

from collections.abc import Sequence

from benchmarks.checks.static import Finding, static_findings
from benchmarks.errors import InputError
from benchmarks.loop.progress import Progress
from benchmarks.planning.plan import Plan, make_plan
from benchmarks.planning.request import Request
from benchmarks.runs.snapshots import with_snapshots
from benchmarks.trainers.registry import is_only_on_paper

_MOST_WARNINGS = 20


class NothingToRun(InputError):
    """The recipe is for `slicebench estimate` alone."""


class Refused(InputError):
    """The very compiler that the run would use refuses its flags."""


def prepare(
    request: Request,
    progress: Progress,
    with_compilers: bool = False,
    libtpu: str | None = None,
    store: str | None = None,
) -> Plan:
    """`libtpu` and `store` are for choosing the compiler."""
    plan = with_snapshots(make_plan(request))
    if any(map(is_only_on_paper, plan.variants)):
        raise NothingToRun(
            f"{plan.name} describes a model in estimate.architecture, and no trainer for it, so there is nothing to "
            "run. Give it to `slicebench estimate`, or name the `trainer` that trains that model."
        )
    findings = dict.fromkeys(it for variant in plan.variants for it in static_findings(variant, not with_compilers))
    if errors := [finding.message for finding in findings if finding.severity == "error"]:
        raise InputError(*errors)
    _warn([*plan.warnings, *(finding.message for finding in findings)], progress)
    if with_compilers:
        _ask_compilers(plan, progress, libtpu, store)
    return plan


def _ask_compilers(plan: Plan, progress: Progress, libtpu: str | None, store: str | None) -> None:
    from benchmarks.checks.flags import CompilerChecks
    from benchmarks.checks.unchecked import Unchecked, unchecked_summaries
    from xla_flags.compilers import one_try_per_install

    checks = CompilerChecks(libtpu, store, progress.say)
    with one_try_per_install():
        answers = [checks.answer(variant) for variant in plan.variants]
    blocks: dict[Finding, bool] = {}
    unchecked: list[tuple[str, Unchecked]] = []
    for variant, answer in zip(plan.variants, answers, strict=True):
        for finding in answer.findings:
            blocks[finding] = blocks.get(finding, False) or (answer.blocks and finding.severity == "error")
        if answer.unchecked:
            del blocks[answer.unchecked.finding]
            unchecked.append((variant.name, answer.unchecked))
        if answer.leaves_doubt:
            said = set(static_findings(variant, with_known_refusals=False))
            blocks |= {finding: False for finding in static_findings(variant) if finding not in said}
    warnings = [finding.message for finding, is_fatal in blocks.items() if not is_fatal]
    _warn([*unchecked_summaries(unchecked), *warnings], progress)
    if refusals := [finding.message for finding, is_fatal in blocks.items() if is_fatal]:
        raise Refused(*refusals)


def _warn(warnings: Sequence[str], progress: Progress) -> None:
    for warning in warnings[:_MOST_WARNINGS]:
        progress.say(f"Warning: {warning}")
    if len(warnings) > _MOST_WARNINGS:
        progress.say(f"There are {len(warnings) - _MOST_WARNINGS} more warnings; `slicebench check` lists them all.")
