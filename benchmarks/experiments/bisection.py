"""`flags bisect`: the smallest set of flags that makes a run fail, slow down or change its loss."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.errors import InputError
from benchmarks.experiments.judges import JUDGES, NoAnswerError, Pending, Replay
from benchmarks.experiments.parts import Part, only_variant, parts_of, require_parts, rounds_for_a_verdict, without
from benchmarks.loop.conclusion import Conclusion, Statement
from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, RunRecord
from benchmarks.verdicts.compare import Comparison, VariantTrials
from xla_flags.shrink import most_questions, shrink

_CULPRITS_PAID_FOR = 3

Positions = tuple[int, ...]


def design(
    plan: Plan, by: str = "failure", only: Sequence[str] = (), max_trials: int | None = None
) -> tuple[Plan, Experiment]:
    variant = only_variant(plan, "bisect")
    require_parts([variant], False, only)
    parts = parts_of(variant, only=only)
    subsets, repeats = _Subsets(variant, parts), rounds_for_a_verdict(plan, "bisect") if by == "slowness" else 1
    options: dict[str, Any] = {"by": by, "only": list(only), "max_trials": 0}
    if by in JUDGES:
        questions = most_questions(len(parts), min(_CULPRITS_PAID_FOR, len(parts)))
        options["max_trials"] = max_trials or JUDGES[by].most_trials(questions, repeats)
    plan = replace(plan, variants=[subsets.variant(subsets.everything)], repeats=repeats)
    return plan, Experiment(kind="bisect", options=options)


def design_by_check(
    plan: Plan, only: Sequence[str], libtpu: str | None, say: Callable[[str], None]
) -> tuple[Plan, Experiment]:
    """The compiler answers at once, and its answers are cached. So the search is made here, and only stored."""
    from benchmarks.checks.compiler import compiler_result

    plan, experiment = design(plan, "check", only)
    subsets = _Subsets(plan.variants[0], parts_of(plan.variants[0], only=only))
    say(f"Asking the compiler about {len(subsets.parts)} flags. This takes no trials and no chips.")

    def is_refused(positions: Positions) -> bool:
        result = compiler_result(subsets.variant(positions), libtpu)
        if result.status == "not_checked":
            reasons = (it.message for it in result.findings if it.kind == "not_checked")
            raise InputError(
                f"The compiler cannot answer: {' '.join(reasons)} The flags of {plan.name} are left unchecked. "
                "Bisect with trials: --by failure."
            )
        return result.status == "refused"

    # Each refusal takes the compiler a search of its own, so start from the flags that the first one names.
    errors = (it for it in compiler_result(subsets.full, libtpu).findings if it.severity == "error")
    named = {flag.partition("=")[0] for flag in next((it.flags for it in errors), ())}
    suspects = tuple(n for n, part in enumerate(subsets.parts) if part.flags[0].partition("=")[0] in named)
    shrunk = shrink(suspects if suspects and is_refused(suspects) else subsets.everything, is_refused)
    result = compiler_result(subsets.variant(shrunk.culprits if shrunk.outcome != "full_set_passes" else ()), libtpu)
    evidence = [it.message for it in result.findings if it.severity == "error"]
    evidence.append(f"This is by {result.compiler} ({result.method}), which may not be the compiler in your image.")
    found = {"outcome": shrunk.outcome, "culprits": list(shrunk.culprits), "evidence": evidence}
    return plan, Experiment(kind="bisect", options={**experiment.options, "found": found})


@dataclass(frozen=True)
class _Subsets:
    full: Variant
    parts: Sequence[Part]
    _made: dict[Positions, Variant] = field(default_factory=dict)

    @property
    def everything(self) -> Positions:
        return tuple(range(len(self.parts)))

    def variant(self, kept: Positions) -> Variant:
        if kept not in self._made:
            numbers = "all" if kept == self.everything else _ranges(kept) or "none"
            name = {"all": "all flags", "none": "no flags"}.get(numbers, f"flags {numbers}")
            name += " (stand-in)" * self.full.stand_in
            others = (part for position, part in enumerate(self.parts) if position not in kept)
            self._made[kept] = without(self.full, others, name=name, axes={**self.full.axes, "flags": numbers})
        return self._made[kept]


@dataclass(frozen=True)
class _Standing:
    outcome: str
    culprits: Sequence[int] = ()
    evidence: Sequence[str] = ()
    comparisons: Mapping[str, Comparison] = field(default_factory=dict)
    trials: Sequence[Trial] = ()


class Bisection(Strategy):
    adaptive = True
    tracked = False
    amendable = ("max_trials",)

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record)
        self._subsets = _Subsets(record.variants[0], parts_of(record.variants[0], only=self.options["only"]))

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        return list(self._search(outcomes).trials)

    def most_trials(self) -> int:
        return int(self.options["max_trials"])

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        trials = (trial for side in sides.values() for trial in side.trials if trial.is_finished)
        return dict(self._search({(trial.variant, trial.round): trial for trial in trials}).comparisons)

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        standing, parts = self._search(outcomes), self._subsets.parts
        culprits = [parts[position] for position in standing.culprits] if standing.outcome == "found" else []
        findings: dict[str, Any] = {
            "culprits": [part.flags[0] for part in culprits],
            "trials": len(outcomes),
            "by": self.options["by"],
            "outcome": standing.outcome,
            "candidates": [
                {"flag": part.flags[0], "role": part.role, "source": part.source, "culprit": part in culprits}
                for part in parts
            ],
        }
        headline = Statement(
            text=self._headline(standing),
            items=tuple(f"{parts[position].label}, set by {parts[position].source}" for position in standing.culprits),
            numbers=tuple(position + 1 for position in standing.culprits),
        )
        summary = [" ".join([headline.text, *findings["culprits"]])]
        for text in (*headline.items, *standing.evidence):
            summary.append(text if text.endswith((".", ":")) else f"{text}.")
        return Conclusion(
            ok=standing.outcome in ("found", "full_set_passes", "unfinished"),
            statements=(headline, *(Statement(text=text) for text in standing.evidence)),
            summary=tuple(summary),
            findings=findings,
        )

    def _search(self, outcomes: Outcomes) -> _Standing:
        if found := self.options.get("found"):
            return _Standing(**found)
        subsets, replay = self._subsets, Replay(self.record, outcomes, self.most_trials())
        judge = JUDGES[self.options["by"]](
            self.record, replay, subsets.variant(subsets.everything), subsets.variant(())
        )
        smallest: Positions = ()

        def is_bad(kept: Positions) -> bool:
            nonlocal smallest
            if bad := judge.is_bad(subsets.variant(kept)):
                smallest = kept
            return bad

        try:
            shrunk = shrink(subsets.everything, is_bad)
            rest = tuple(position for position in subsets.everything if position not in shrunk.culprits)
            holds = shrunk.outcome != "found" or judge.confirms(subsets.variant(shrunk.culprits), subsets.variant(rest))
        except Pending as pending:
            return _Standing("unfinished", comparisons=judge.comparisons, trials=pending.trials)
        except NoAnswerError as why:
            return _Standing("no_answer", smallest, [str(why)], judge.comparisons)
        return _Standing(shrunk.outcome if holds else "flaky", shrunk.culprits, judge.evidence, judge.comparisons)

    def _headline(self, standing: _Standing) -> str:
        by, count = self.options["by"], len(self._subsets.parts)
        effect = f"the run {JUDGES[by].verb}" if by in JUDGES else "the compiler refuse the run"
        if standing.outcome == "found":
            together = "Together" if by == "slowness" else "Only together"  # slowdowns may just add up
            subject = "This flag makes" if len(standing.culprits) == 1 else f"{together}, these flags make"
            return f"{subject} {effect}, out of {count} searched:"
        if standing.outcome == "empty_set_fails" and by == "loss":
            return "The loss differs between two trials with the same flags. Fix the seed, or raise `loss_tolerance`."
        return {
            "full_set_passes": f"All {count} flags together do not make {effect}, so there is nothing to bisect.",
            "empty_set_fails": (
                f"It is as bad with none of the {count} flags, so they are not the cause. If the run needs some of "
                "them, search the others with --only."
            ),
            "flaky": "The result is flaky, so no flag is blamed. The search led to these, but fresh trials disagreed:",
            "no_answer": "The bisection has no answer." + " The smallest bad set so far is:" * bool(standing.culprits),
            "unfinished": "The bisection has not finished.",
        }[standing.outcome]


def _ranges(positions: Positions) -> str:
    """(0, 1, 2, 6) is `1-3,7`."""
    runs = ([n + 1 for _, n in run] for _, run in itertools.groupby(enumerate(positions), lambda it: it[1] - it[0]))
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
