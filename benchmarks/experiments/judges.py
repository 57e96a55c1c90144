"""A judge tells a bisection whether a set of flags is bad: by failure, by slowness or by loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from statistics import fmean, variance

from benchmarks.experiments.replay import NoAnswerError, Replay
from benchmarks.experiments.trials import began_under_first_release
from benchmarks.experiments.wording import consequence_text, is_chip_time
from benchmarks.spec.variant import Variant
from benchmarks.store.records import RunRecord, Summary
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare, compare_costs, loss_departs
from benchmarks.verdicts.cost import BY_STEP_TIME, CostRule, cost_rule
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE
from benchmarks.verdicts.own_caveats import own_caveats
from benchmarks.verdicts.sides import failed_by_itself

_STANDARD_ERRORS = 3
"""A set is measured no further once its mean is this many standard errors from the midpoint."""
_MOST_OF_THE_SLOWDOWN = 0.8
_CAVEATS_OF_A_SINGLE_TRIAL = ("failed_trials", "restarts", "devices", "missing_steps")
"""These could hide a failure or a bad loss. The other kinds bear only on speed."""


class Judge(ABC):
    """A judge is asked about the full set first, then about the empty one, then about others, and last to confirm."""

    verb: str
    """What the bad flags make the run do."""

    def __init__(self, record: RunRecord, replay: Replay, full: Variant, empty: Variant) -> None:
        self.record = record
        self.replay = replay
        self.full = full
        self.empty = empty
        self.comparisons: dict[str, Comparison] = {}
        self.evidence: list[str] = []
        self.caveats: list[Caveat] = []

    @classmethod
    def effect(cls, full: Variant) -> str:
        """Return what the bad flags do, as the words after "make"."""
        return f"the run {cls.verb}"

    @staticmethod
    @abstractmethod
    def most_trials(questions: int, repeats: int) -> int:
        """Return the trials that it takes to answer so many questions and to confirm the result."""

    @abstractmethod
    def is_bad(self, variant: Variant) -> bool:
        """Return whether the variant's flags show the problem."""

    @abstractmethod
    def confirms(self, culprits: Variant, rest: Variant) -> bool:
        """Return whether fresh trials agree with the search. `rest` has all the flags but the culprits."""

    def _one_trial(self, variant: Variant) -> Summary:
        [side] = self.replay.measure([variant])
        # A failure is this search's answer. Only where it has gone away on a retry is it a reason for doubt.
        if side.measured:
            self.caveats += [caveat for caveat in own_caveats(side) if caveat.kind in _CAVEATS_OF_A_SINGLE_TRIAL]
        return side.trials[0]


class ByFailure(Judge):
    """A set is bad when its trial fails."""

    verb = "fail"

    @staticmethod
    def most_trials(questions: int, repeats: int) -> int:
        return questions + 4

    def is_bad(self, variant: Variant) -> bool:
        return self._shows_the_problem(self._one_trial(variant))

    def confirms(self, culprits: Variant, rest: Variant) -> bool:
        # A failure that comes by chance leads a search to innocent flags, so both ends are tried again.
        if not self.is_bad(culprits):
            return False
        if self.is_bad(self.empty):
            return False
        if not self.is_bad(culprits):
            return False

        if rest.name == self.empty.name:
            return True
        if self.is_bad(rest):
            self.evidence.append(
                "The other flags are bad too: there is a second cause, or this is flaky. Remove these and bisect again."
            )
        else:
            self.evidence.append("With all the other flags, the run is good.")
        return True

    def _shows_the_problem(self, trial: Summary) -> bool:
        return bool(failed_by_itself(trial))


class ByLoss(ByFailure):
    """A set is bad when its loss departs from that of a trial with none of the flags."""

    verb = "change its loss"
    _reference: Sequence[Summary] = ()

    @staticmethod
    def most_trials(questions: int, repeats: int) -> int:
        return questions + 5

    def is_bad(self, variant: Variant) -> bool:
        if self._reference:
            return super().is_bad(variant)

        # This is the first question, which is about the full set.
        [empty] = self.replay.measure([self.empty])
        _require_success(empty)
        self._reference = empty.trials
        if self._reference[0].loss is None:
            raise NoAnswerError("The trainer logs no loss. See `step_pattern`.")
        trial = self._one_trial(self.full)
        if failed_by_itself(trial) and not self._shows_the_problem(trial):
            raise _cannot_be_measured(self.full)
        return self._shows_the_problem(trial)

    def _shows_the_problem(self, trial: Summary) -> bool:
        if trial.cause and trial.cause.kind == "loss_not_finite":
            return True
        if failed_by_itself(trial):
            return False
        return loss_departs([trial], self._reference, self.record.loss_tolerance)


class BySlowness(Judge):
    """A set is slow when its cost is nearer to the full set's than to the empty set's.

    Those two are the ends. They, and the culprits, get a verdict by the usual rule.
    """

    verb = "slow down"
    _ends: Sequence[VariantTrials] = ()

    @classmethod
    def effect(cls, full: Variant) -> str:
        metric = full.settings.compared_metric
        if is_chip_time(metric):
            return super().effect(full)
        return f"the {metric.words} worse"

    @staticmethod
    def most_trials(questions: int, repeats: int) -> int:
        return (questions + 2) * repeats

    def is_bad(self, variant: Variant) -> bool:
        if not self._ends:
            return self._measure_ends()
        if variant.name == self.empty.name:
            return False

        trials: list[Summary] = []
        while True:
            [side] = self.replay.measure([variant])
            if not side.measured:
                return False
            trials += side.measured
            distance, standard_error = self._distance_from_midpoint(trials)
            if abs(distance) > _STANDARD_ERRORS * standard_error or len(trials) >= self.record.repeats:
                return distance > 0

    def confirms(self, culprits: Variant, rest: Variant) -> bool:
        side, empty = self.replay.measure([culprits, self.empty], self.record.repeats)
        # Read this first: if the culprits are the full set, their comparison takes its place.
        full_ratio = self.comparisons[self.full.name].ratio or 1
        comparison = self._compare(side, empty)
        _require_no_doubt(side.variant, comparison)
        self._describe_costs(comparison.ratio or 1, full_ratio)
        return comparison.verdict == "slower"

    def _measure_ends(self) -> bool:
        """Measure the full and the empty set, and return whether the full one is slower."""
        full, empty = self.replay.measure([self.full, self.empty], self.record.repeats)
        _require_costs(full)
        _require_costs(empty)
        self._ends = (full, empty)
        comparison = self._compare(full, empty)
        if began_under_first_release(self.record) and compare_costs(full, empty, self._rules).verdict == "slower":
            return True  # That search went on from here. Its culprits must still be confirmed beyond doubt.
        _require_no_doubt(self.full, comparison)
        if comparison.verdict == "inconclusive":
            self.evidence.append("The verdict is inconclusive. More repeats could show a small slowdown.")
        return comparison.verdict == "slower"

    def _describe_costs(self, ratio: float, full_ratio: float) -> None:
        metric = self.full.settings.compared_metric
        if is_chip_time(metric):
            self.evidence.append(f"That costs {ratio - 1:+.1%}; all the flags cost {full_ratio - 1:+.1%}.")
            others = "other flags are slow too"
        else:
            change_with_all = f"{metric.change(full_ratio):+.1%}"
            self.evidence.append(f"That {consequence_text(ratio, metric)}; all the flags give {change_with_all}.")
            others = "other flags make it worse too"
        if math.log(ratio) < _MOST_OF_THE_SLOWDOWN * math.log(full_ratio):
            self.evidence.append(f"So {others}. `slicebench flags ablate` gives the cost of each.")

    def _distance_from_midpoint(self, trials: Sequence[Summary]) -> tuple[float, float]:
        """Return how far the trials' mean log cost lies above the midpoint of the ends, and its standard error."""
        full, empty = self._ends
        all_trials = [*full.measured, *empty.measured, *trials]
        rule = self._cost_rule(all_trials)
        if not all(map(rule.has_cost, all_trials)):
            raise NoAnswerError(f"The trials cannot be compared: no label of {rule.metric.name} is in all of them.")
        costs_of_ends = [_log_costs(end.measured, rule) for end in self._ends]
        midpoint = fmean(map(fmean, costs_of_ends))
        noise = math.sqrt(fmean(map(variance, costs_of_ends)))
        return fmean(_log_costs(trials, rule)) - midpoint, noise / math.sqrt(len(trials))

    def _cost_rule(self, trials: Sequence[Summary]) -> CostRule:
        # A search must be replayed by the rule that chose its trials, or it would ask for other ones.
        if began_under_first_release(self.record):
            return BY_STEP_TIME
        return cost_rule(self.full, trials)

    @property
    def _rules(self) -> Rules:
        return Rules(FALSE_VERDICT_RATE, self.record.margin, self.record.loss_tolerance)

    def _compare(self, side: VariantTrials, empty: VariantTrials) -> Comparison:
        comparison = compare(side, empty, self._rules)
        self.comparisons[side.variant.name] = comparison
        self.caveats += comparison.caveats
        return comparison


JUDGES: dict[str, type[Judge]] = {"failure": ByFailure, "slowness": BySlowness, "loss": ByLoss}


def _require_success(side: VariantTrials) -> None:
    if any(map(failed_by_itself, side.trials)):
        raise _cannot_be_measured(side.variant)


def _require_costs(side: VariantTrials) -> None:
    _require_success(side)
    if len(side.measured) < len(side.trials):
        metric = side.variant.settings.compared_metric
        raise NoAnswerError(f"With {side.variant.name}, the {metric.words} is not above 0, so it gives no ratio.")


def _require_no_doubt(variant: Variant, comparison: Comparison) -> None:
    """Neither "slower" nor "not slower" follows from a comparison that has no ratio, or that caveats leave open."""
    if comparison.ratio is None:
        raise NoAnswerError(f"The run with {variant.name} cannot be compared. {comparison.hint or ''}".strip())
    if comparison.verdict == "inconclusive" and comparison.caveats:
        raise NoAnswerError(
            f"The run with {variant.name} is inconclusive against {comparison.baseline}, and has caveats. Remove their "
            "causes, and bisect again."
        )


def _cannot_be_measured(variant: Variant) -> NoAnswerError:
    return NoAnswerError(f"The run fails with {variant.name}, so it cannot be measured. Try --by failure.")


def _log_costs(trials: Iterable[Summary], rule: CostRule) -> list[float]:
    return [math.log(rule.cost(trial)) for trial in trials]
