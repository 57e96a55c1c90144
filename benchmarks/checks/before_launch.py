"""The checks that every launch makes of its plan. None of them needs a cluster."""

from collections.abc import Iterator, Sequence

from benchmarks.checks.doomed import param_and_memory_findings, refused_params
from benchmarks.checks.static import Finding, known_refusal_findings, static_findings
from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.planning.compile_cache import pathways_scratch_of
from benchmarks.planning.plan import Plan
from benchmarks.spec.keys.soak import ENDLESS_STEPS
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.registry import is_only_on_paper, trainer_of
from runner.jobset.pathways import DEFAULT_SCRATCH

_MOST_WARNINGS = 20


class CheckFailedError(InputError):
    """Under --check, a param is refused, the model does not fit, or the run's very compiler refuses its flags."""


def reason_not_to_run(plan: Plan) -> str | None:
    """Return a message if the recipe is for `slicebench estimate` alone."""
    if not any(is_only_on_paper(variant) for variant in plan.variants):
        return None
    return (
        f"{plan.name} describes a model in estimate.architecture, and no trainer for it, so there is nothing to "
        "run. Give it to `slicebench estimate`, or name the `trainer` that trains that model."
    )


def check_before_launch(
    plan: Plan, listener: Listener, *, ask_compilers: bool, libtpu: str | None, store: str | None
) -> None:
    """Raise for a plan that cannot work, and warn of what may go wrong. `libtpu` and `store` choose the compiler."""
    findings: dict[Finding, None] = {}
    for variant in plan.variants:
        for finding in static_findings(variant, with_known_refusals=not ask_compilers):
            if _is_about_the_commands_own_flags(finding, variant):
                finding = finding.model_copy(update={"severity": "warning"})  # It was written so, and may be meant.
            findings[finding] = None
    errors = [finding.message for finding in findings if finding.severity == "error"]
    if errors:
        raise InputError(*errors)
    _warn([*plan.warnings, *(finding.message for finding in findings)], listener)
    if ask_compilers:
        _check_params_and_memory(plan, listener)
        _ask_compilers(plan, listener, libtpu, store)
    else:
        _warn(refused_params(plan), listener)
    _warn(list(_warnings_about_files(plan.variants)), listener)
    _note_early_end(plan.variants, listener)
    _note_profiles_of_commands(plan.variants, listener)


def _is_about_the_commands_own_flags(finding: Finding, variant: Variant) -> bool:
    return bool(finding.flags) and all(variant.flags.set_by.get(flag) == ("command",) for flag in finding.flags)


def _check_params_and_memory(plan: Plan, listener: Listener) -> None:
    findings = param_and_memory_findings(plan)
    _warn([finding.message for finding in findings if finding.severity == "warning"], listener)
    errors = [finding.message for finding in findings if finding.severity == "error"]
    if errors:
        raise CheckFailedError(*errors)


def _ask_compilers(plan: Plan, listener: Listener, libtpu: str | None, store: str | None) -> None:
    from benchmarks.checks.flags import CompilerChecks
    from benchmarks.checks.unchecked import Unchecked, unchecked_summaries

    checks = CompilerChecks(libtpu, store, listener.say)
    is_fatal: dict[Finding, bool] = {}
    unchecked: list[tuple[str, Unchecked]] = []
    for variant in plan.variants:
        answer = checks.answer(variant)
        for finding in answer.findings:
            is_fatal_here = answer.blocks and finding.severity == "error"
            is_fatal[finding] = is_fatal.get(finding, False) or is_fatal_here
        if answer.unchecked:
            del is_fatal[answer.unchecked.finding]
            unchecked.append((variant.name, answer.unchecked))
        if answer.leaves_doubt:
            is_fatal |= dict.fromkeys(known_refusal_findings(variant), False)
    warnings = [finding.message for finding in is_fatal if not is_fatal[finding]]
    _warn([*unchecked_summaries(unchecked), *warnings], listener)
    refusals = [finding.message for finding in is_fatal if is_fatal[finding]]
    if refusals:
        raise CheckFailedError(*refusals)


def _warnings_about_files(variants: Sequence[Variant]) -> Iterator[str]:
    if any(_uses_shared_scratch(variant) for variant in variants):
        yield (
            f"Pathways' scratch files go to {DEFAULT_SCRATCH}, as with xpk. Set `output_dir` to your bucket, or set "
            "`pathways.scratch`, which is xpk's --pathways-gcs-location."
        )
    if any(_loses_checkpoints(variant) for variant in variants):
        yield "with no `output_dir`, checkpoints go with their pod, and every restart begins at step 0."


def _uses_shared_scratch(variant: Variant) -> bool:
    settings = variant.settings
    chosen_scratch = settings.pathways.scratch or pathways_scratch_of(settings)
    has_a_bucket = chosen_scratch or (settings.output_dir or "").startswith("gs://")
    return not has_a_bucket and target_of(settings).pathways


def _loses_checkpoints(variant: Variant) -> bool:
    settings = variant.settings
    if settings.output_dir or not (settings.cluster.is_named and settings.max_restarts):
        return False
    return bool(trainer_of(variant).checkpoint_period(settings))


def _note_early_end(variants: Sequence[Variant], listener: Listener) -> None:
    for variant in variants:
        steps = variant.settings.steps
        if variant.settings.duration and steps and steps < ENDLESS_STEPS:
            listener.note(
                f"it ends after {steps:,} steps if they come before its duration. Lift that with --set steps=null."
            )
            return


def _note_profiles_of_commands(variants: Sequence[Variant], listener: Listener) -> None:
    if any(variant.settings.profile and trainer_of(variant).runs_users_command for variant in variants):
        listener.note(
            "the command must take the profile itself: SLICEBENCH_PROFILE_STEPS steps, from the step "
            "SLICEBENCH_PROFILE_FIRST_STEP on, into SLICEBENCH_PROFILE_DIR."
        )


def _warn(warnings: Sequence[str], listener: Listener) -> None:
    for warning in warnings[:_MOST_WARNINGS]:
        listener.warn(warning)
    if len(warnings) > _MOST_WARNINGS:
        listener.say(f"There are {len(warnings) - _MOST_WARNINGS} more warnings; `slicebench check` lists them all.")
