"""This strategy is `flags bisect`. It finds the fewest flags that make a run fail, slow down or change its loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from benchmarks.errors import InputError
from benchmarks.experiments.judges import JUDGES
from benchmarks.experiments.parts import only_variant, require_parts, rounds_for_a_verdict
from benchmarks.experiments.replay import NoAnswerError, Pending, Replay
from benchmarks.experiments.subsets import Positions, Subsets
from benchmarks.experiments.trials import outcomes_of
from benchmarks.experiments.wording import caveat_statements, caveats_as_json
from benchmarks.loop.conclusion import Conclusion, Statement
from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, RunRecord
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison, VariantTrials
from xla_flags.shrink import most_questions, shrink

if TYPE_CHECKING:
    from xla_flags.compilers import Result

_CULPRITS_IN_THE_DEFAULT_BUDGET = 3


def design(
    plan: Plan, by: str = "failure", only: Sequence[str] = (), max_trials: int | None = None
) -> tuple[Plan, Experiment]:
    """Return the plan of a bisection, which holds only the variant with all the flags."""
    variant = only_variant(plan, "bisect")
    require_parts([variant], False, only)
    subsets = Subsets(variant, only)
    repeats = rounds_for_a_verdict(plan, "bisect") if by == "slowness" else 1
    options: dict[str, Any] = {"by": by, "only": list(only), "max_trials": 0}
    if by in JUDGES:
        count = len(subsets.parts)
        questions = most_questions(count, min(_CULPRITS_IN_THE_DEFAULT_BUDGET, count))
        options["max_trials"] = max_trials or JUDGES[by].most_trials(questions, repeats)
    plan = replace(plan, variants=[subsets.variant(subsets.everything)], repeats=repeats)
    return plan, Experiment(kind="bisect", options=options)


def design_by_check(
    plan: Plan, only: Sequence[str], libtpu: str | None, say: Callable[[str], None]
) -> tuple[Plan, Experiment]:
    """Bisect by asking the compiler, and return an experiment whose options hold what was found.

    The compiler answers at once, so the whole search is made here, and the run has no trials.
    """
    from benchmarks.checks.compiler import compiler_result

    plan, experiment = design(plan, "check", only)
    subsets = Subsets(plan.variants[0], only)
    say(f"Asking the compiler about {len(subsets.parts)} flags. This takes no trials and no chips.")

    def is_refused(positions: Positions) -> bool:
        result = compiler_result(subsets.variant(positions), libtpu)
        if result.status == "not_checked":
            reasons = [finding.message for finding in result.findings if finding.kind == "not_checked"]
            raise InputError(
                f"The compiler cannot answer: {' '.join(reasons)} The flags of {plan.name} are left unchecked. "
                "Bisect with trials: --by failure."
            )
        return result.status == "refused"

    # For each refusal the compiler makes a search of its own, so start from the flags that the first one names.
    suspects = _named_in_first_error(subsets, compiler_result(subsets.full, libtpu))
    if not (suspects and is_refused(suspects)):
        suspects = subsets.everything
    shrunk = shrink(suspects, is_refused)

    refused_flags = () if shrunk.outcome == "full_set_passes" else shrunk.culprits
    result = compiler_result(subsets.variant(refused_flags), libtpu)
    evidence = [finding.message for finding in result.findings if finding.severity == "error"]
    evidence.append(f"This is by {result.compiler} ({result.method}), which may not be the compiler in your image.")
    found = {"outcome": shrunk.outcome, "culprits": list(shrunk.culprits), "evidence": evidence}
    return plan, Experiment(kind="bisect", options={**experiment.options, "found": found})


def _named_in_first_error(subsets: Subsets, result: "Result") -> Positions:
    errors = [finding for finding in result.findings if finding.severity == "error"]
    if not errors:
        return ()
    names = {_name_of(flag) for flag in errors[0].flags}
    return tuple(position for position, part in enumerate(subsets.parts) if _name_of(part.flags[0]) in names)


def _name_of(flag: str) -> str:
    return flag.partition("=")[0]


@dataclass(frozen=True)
class _Search:
    """This is how far a search has come."""

    outcome: str
    """found, full_set_passes, empty_set_fails, flaky, no_answer or unfinished."""
    culprits: Sequence[int] = ()
    """The positions of the smallest bad set so far. These flags are blamed only if the outcome is `found`."""
    evidence: Sequence[str] = ()
    comparisons: Mapping[str, Comparison] = field(default_factory=dict)
    caveats: Sequence[Caveat] = ()
    trials: Sequence[Trial] = ()
    """The trials that the search is waiting for."""


class Bisection(Strategy):
    """This strategy shrinks the set of flags for as long as its judge finds the set bad."""

    adaptive = True
    tracked = False
    has_an_answer_so_far = False
    asks_for_every_retry = False
    amendable = ("max_trials",)

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record)
        self._subsets = Subsets(record.variants[0], self.options["only"])

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        return list(self._search(outcomes).trials)

    def most_trials(self) -> int:
        return int(self.options["max_trials"])

    def expected_trials(self, noise: float) -> int:
        """This supposes one culprit, and that each question takes one trial."""
        confirming = 4 * self.record.repeats
        return most_questions(len(self._subsets.parts), 1) + confirming

    def to_retry(self, outcomes: Outcomes, variants: Mapping[str, Variant]) -> set[Key]:
        """Only the search knows which trials it measured side by side."""
        replay = Replay(self.record, outcomes, self.most_trials())
        self._search_with(replay)
        return replay.worth_retrying

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        return dict(self._search(outcomes_of(sides.values())).comparisons)

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        search = self._search(outcomes)
        parts = self._subsets.parts
        suspects = [parts[position] for position in search.culprits]
        culprits = suspects if search.outcome == "found" else []
        culprit_flags = [part.flags[0] for part in culprits]

        headline = Statement(
            text=self._headline(search),
            items=tuple(f"{part.label}, set by {part.source}" for part in suspects),
            numbers=tuple(position + 1 for position in search.culprits),
        )
        evidence = [Statement(text=text) for text in search.evidence]
        # A report's first sentence must stand alone, so it names the flags too.
        summary = [" ".join([headline.text, *culprit_flags])]
        summary += map(_as_sentence, [*headline.items, *search.evidence])

        candidates = []
        for part in parts:
            is_culprit = part in culprits
            candidates.append({"flag": part.flags[0], "role": part.role, "source": part.source, "culprit": is_culprit})
        return Conclusion(
            ok=search.outcome in ("found", "full_set_passes", "unfinished"),
            statements=(headline, *evidence, *caveat_statements(search.caveats)),
            summary=tuple(summary),
            findings={
                "culprits": culprit_flags,
                "trials": len(outcomes),
                "by": self.options["by"],
                "outcome": search.outcome,
                "candidates": candidates,
                "caveats": caveats_as_json(search.caveats),
            },
        )

    def _search(self, outcomes: Outcomes) -> _Search:
        """Run the search from its start over the outcomes, as far as they reach."""
        return self._search_with(Replay(self.record, outcomes, self.most_trials()))

    def _search_with(self, replay: Replay) -> _Search:
        if "found" in self.options:  # The compiler answered before the run was stored.
            return _Search(**self.options["found"])
        subsets = self._subsets
        judge_class = JUDGES[self.options["by"]]
        judge = judge_class(self.record, replay, subsets.variant(subsets.everything), subsets.variant(()))
        smallest_bad_set: Positions = ()

        def is_bad(kept: Positions) -> bool:
            nonlocal smallest_bad_set
            if not judge.is_bad(subsets.variant(kept)):
                return False
            smallest_bad_set = kept
            return True

        try:
            shrunk = shrink(subsets.everything, is_bad)
            outcome: str = shrunk.outcome
            if outcome == "found":
                rest = subsets.variant(subsets.all_but(shrunk.culprits))
                if not judge.confirms(subsets.variant(shrunk.culprits), rest):
                    outcome = "flaky"
        except Pending as pending:
            return _Search("unfinished", comparisons=judge.comparisons, caveats=judge.caveats, trials=pending.trials)
        except NoAnswerError as error:
            return _Search("no_answer", smallest_bad_set, [str(error)], judge.comparisons, judge.caveats)
        return _Search(outcome, shrunk.culprits, judge.evidence, judge.comparisons, judge.caveats)

    def _headline(self, search: _Search) -> str:
        by = self.options["by"]
        count = len(self._subsets.parts)
        effect = JUDGES[by].effect(self._subsets.full) if by in JUDGES else "the compiler refuse the run"
        match search.outcome:
            case "found" if len(search.culprits) == 1:
                return f"This flag makes {effect}, out of {count} searched:"
            case "found" if by == "slowness":  # Slowdowns may just add up, so we cannot say "only".
                return f"Together, these flags make {effect}, out of {count} searched:"
            case "found":
                return f"Only together, these flags make {effect}, out of {count} searched:"
            case "full_set_passes":
                return f"All {count} flags together do not make {effect}, so there is nothing to bisect."
            case "empty_set_fails" if by == "loss":
                return (
                    "The loss differs between two trials with the same flags. Fix the seed, or raise `loss_tolerance`."
                )
            case "empty_set_fails":
                return (
                    f"It is as bad with none of the {count} flags, so they are not the cause. If the run needs some of "
                    "them, search the others with --only."
                )
            case "flaky":
                return "The result is flaky, so no flag is blamed. The search led to these, but fresh trials disagreed:"
            case "no_answer" if search.culprits:
                return "The bisection has no answer. The smallest bad set so far is:"
            case "no_answer":
                return "The bisection has no answer."
            case _:
                return "The bisection has not finished."


def _as_sentence(text: str) -> str:
    """Return the text with a full stop. A compiler's message may or may not bring its own."""
    return text if text.endswith((".", ":")) else f"{text}."
