"""Explain a stored run, from the profiles and the HLO dumps among its trials' artifacts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median_low

from benchmarks.errors import InputError
from benchmarks.explaining.agreement import disagreements
from benchmarks.explaining.answers import explained, result_from
from benchmarks.explaining.artifacts import files_of, profiles_of, succeeded
from benchmarks.explaining.changes import Pair
from benchmarks.explaining.dumps import dumps_among
from benchmarks.explaining.files import breakdown_from
from benchmarks.explaining.result import Explanation, WhyResult
from benchmarks.explaining.sides import Side
from benchmarks.runs.result import STAND_IN_NOTE, RunResult, VariantResult
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Summary
from benchmarks.store.runs import StoredRun
from benchmarks.trainers.registry import trainer_or_missing
from benchmarks.verdicts.compare import Difference
from benchmarks.verdicts.cost import seconds_per_step
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from xla_flags.spelling import did_you_mean

_HOW_TO_PROFILE = "Run it again with --set profile=true, or name the trainer's own .xplane.pb files in `artifacts`."


def why_run(run: StoredRun, result: RunResult, only: str | None = None) -> WhyResult:
    """Return where each variant's step differs from its baseline's. With `only`, just that variant is read."""
    variants = {variant.name: variant for variant in result.variants}
    baselines = _baselines(result)
    # The error rate is shared among all variants even if one is asked for, since it was chosen after a look at all.
    alpha = FALSE_VERDICT_RATE / max(len(baselines), 1)
    wanted = [name for name, variant in variants.items() if succeeded(variant)]
    if only is not None:
        _require_variant(only, variants)
        baselines = {name: baseline for name, baseline in baselines.items() if name == only}
        wanted = [*baselines.values(), only]
    sides = {name: _side_of(variants[name]) for name in dict.fromkeys([*wanted, *baselines.values()])}
    _require_files(result, sides.values())

    stored = run.variants()
    explanations = []
    for name, baseline in baselines.items():
        comparison = variants[name].vs_baseline
        pair = None
        if sides[name].breakdowns and sides[baseline].breakdowns:
            pair = Pair.of(sides[name], sides[baseline], alpha, shares_rounds=True)
        caveats = []
        if pair and comparison:
            timed = _timed_steps(variants[name]), _timed_steps(variants[baseline])
            caveats = list(disagreements(stored[name], stored[baseline], comparison, pair, *timed, run.record.margin))
        blank = Explanation(
            name=name,
            baseline=baseline,
            verdict=comparison.verdict if comparison else None,
            comparison=comparison,
            flags=list(_flag_differences(stored[name], stored[baseline])),
            caveats=caveats,
        )
        step_program = trainer_or_missing(stored[name].settings.trainer).step_program
        explanations.append(explained(blank, sides[name], sides[baseline], pair, step_program))
    if not explanations and not any(side.breakdowns for side in sides.values()):
        raise InputError(f"The run {result.run} has HLO, but no profile and no second side. {_HOW_TO_PROFILE}")
    return result_from(sides.values(), explanations, result.run, list(_notes(result, explanations)))


def _baselines(result: RunResult) -> dict[str, str]:
    """Return the baseline of each variant that ran. Where none has one, as in a race, the best stands in."""
    with_trials = [variant for variant in result.variants if succeeded(variant)]
    baselines = {variant.name: variant.vs_baseline.baseline for variant in with_trials if variant.vs_baseline}
    if baselines or not result.ranking:
        return baselines
    best = result.ranking[0].variant
    return {variant.name: best for variant in with_trials if variant.name != best}


def _side_of(variant: VariantResult) -> Side:
    side = Side(variant.name)
    trials = succeeded(variant)
    is_profiled = any(map(profiles_of, trials))
    # One trial's timed steps may have stalled, and would make two runs of its program look like one step.
    step_times = [trial.step_time_s for trial in trials if trial.step_time_s]
    logged_step_s = median_low(step_times) if step_times else None
    for trial in trials:
        dumps = dumps_among(files_of(trial))
        if dumps:
            side.dumps.append(dumps)
        if is_profiled:
            _add_profile(side, trial, logged_step_s)
    return side


def _add_profile(side: Side, trial: Summary, logged_step_s: float | None) -> None:
    files = profiles_of(trial)
    left_out = f"Round {trial.round} of {side.name} is left out"
    if not files:
        side.problems.append(f"{left_out}, since it has no profile.")
        return
    try:
        side.breakdowns[trial.round] = breakdown_from(files, logged_step_s)
    except InputError as error:
        side.problems.append(f"{left_out}: {error}")
        return
    side.profiles += files


def _require_variant(name: str, variants: Mapping[str, VariantResult]) -> None:
    if name not in variants:
        hint = did_you_mean(name, variants) or " `slicebench show` lists them."
        raise InputError(f"The run has no variant {name}.{hint}")


def _require_files(result: RunResult, sides: Iterable[Side]) -> None:
    sides = list(sides)
    if any(side.breakdowns or side.dumps for side in sides):
        return
    problems = [side.problems[0] for side in sides if side.problems]
    if problems:
        raise InputError(f"No profile of the run {result.run} can be read.", problems[0])
    trials = [trial for variant in result.variants for trial in succeeded(variant)]
    if not trials:
        raise InputError(f"No trial of the run {result.run} has succeeded. See `slicebench show`.")
    reasons = [problem.message for trial in trials for problem in trial.artifact_problems]
    reason = f"Its artifacts are missing: {reasons[0]}" if reasons else _HOW_TO_PROFILE
    raise InputError(f"The run {result.run} has no profile and no HLO dump. {reason}")


def _timed_steps(variant: VariantResult) -> dict[int, float]:
    steps = {trial.round: seconds_per_step(trial) for trial in succeeded(variant)}
    return {number: seconds for number, seconds in steps.items() if seconds}


def _flag_differences(variant: Variant, baseline: Variant) -> Iterator[Difference]:
    ours = variant.flag_facts()
    theirs = baseline.flag_facts()
    for what in theirs | ours:
        if ours.get(what) != theirs.get(what):
            yield Difference(what=what, baseline=theirs.get(what), variant=ours.get(what))


def _notes(result: RunResult, explanations: Sequence[Explanation]) -> Iterator[str]:
    if result.state != "finished":
        yield f"The run is {result.state}, so this goes by the trials that have succeeded so far."
    if any(variant.stand_in for variant in result.variants):
        yield STAND_IN_NOTE
    if explanations and not any(explanation.comparison for explanation in explanations):
        yield "No variant has a baseline, so each is held against the best."
    if explanations and not any(explanation.parts for explanation in explanations):
        yield f"No two sides have profiles, so the step is not split. {_HOW_TO_PROFILE}"
