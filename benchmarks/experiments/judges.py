"""How a bisection tells whether a set of flags is bad: by failure, by slowness or by loss."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from statistics import fmean, variance

from benchmarks.experiments.ablation import failed_by_itself
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.variant import Variant
from benchmarks.store.records import RunRecord, Summary
from benchmarks.verdicts.compare import Comparison, Rules, VariantTrials, compare, loss_departs
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE

_MOST_LOST = 3
_STANDARD_ERRORS = 3
_MOST_OF_IT = 0.8
_GO_ON = "To go on from here, repeat the command with its --run-id and a higher --max-trials."


class Pending(Exception):
    """The search goes on once these have run."""

    def __init__(self, trials: list[Trial]) -> None:
        self.trials = trials


class NoAnswerError(Exception):
    pass


class Replay:
    """Hands out a run's outcomes in the order in which a search asks for them, each once."""

    def __init__(self, record: RunRecord, outcomes: Outcomes, most_trials: int) -> None:
        self._record, self._outcomes, self._most_trials = record, outcomes, most_trials
        self._used: set[Key] = set()

    def measure(self, variants: Sequence[Variant], times: int = 1) -> list[VariantTrials]:
        """Fresh trials, in the same rounds. One that is lost or cancelled is no answer, and its round is run again."""
        sides = [VariantTrials(variant, []) for variant in variants]
        for _ in range(_MOST_LOST):
            rounds = self._run(variants, times - len(sides[0].trials))
            whole = [trials for trials in rounds if all(failed_by_itself(trial) is not None for trial in trials)]
            sides = [
                VariantTrials(it.variant, [*it.trials, *(trials[n] for trials in whole)]) for n, it in enumerate(sides)
            ]
            if len(sides[0].trials) == times:
                return sides
        raise NoAnswerError(f"Trials of {variants[0].name} were lost, cancelled or refused {_MOST_LOST} times over.")

    def _run(self, variants: Sequence[Variant], times: int) -> list[list[Summary]]:
        names = [variant.name for variant in variants]
        first = max((number for name, number in self._used if name in names), default=0) + 1
        rounds = range(first, first + times)
        self._used |= set(itertools.product(names, rounds))
        if len(self._used) > self._most_trials:
            raise NoAnswerError(f"It would take more than {self._most_trials} trials. {_GO_ON}")
        trials = in_rounds(self._record.id, variants, rounds)
        if missing := [trial for trial in trials if (trial.variant.name, trial.round) not in self._outcomes]:
            raise Pending(missing)
        return [[self._outcomes[name, number] for name in names] for number in rounds]


class Judge(ABC):
    """It is asked about the full set first, then the empty one, then others, and last to confirm."""

    verb: str

    def __init__(self, record: RunRecord, replay: Replay, full: Variant, empty: Variant) -> None:
        self.record, self.measure, self.full, self.empty = record, replay.measure, full, empty
        self.comparisons: dict[str, Comparison] = {}
        self.evidence: list[str] = []

    @staticmethod
    @abstractmethod
    def most_trials(questions: int, repeats: int) -> int: ...

    @abstractmethod
    def is_bad(self, variant: Variant) -> bool: ...

    @abstractmethod
    def confirms(self, culprits: Variant, rest: Variant) -> bool:
        """Whether fresh trials agree. `rest` has all the flags but the culprits."""


class ByFailure(Judge):
    verb = "fail"

    @staticmethod
    def most_trials(questions: int, repeats: int) -> int:
        return questions + 4

    def is_bad(self, variant: Variant) -> bool:
        return self._shows_it(self.measure([variant])[0].trials[0])

    def confirms(self, culprits: Variant, rest: Variant) -> bool:
        # A failure that comes by chance leads a search to bystanders, so both ends are tried again.
        if not (self.is_bad(culprits) and not self.is_bad(self.empty) and self.is_bad(culprits)):
            return False
        if rest.name != self.empty.name:
            self.evidence.append(
                "The other flags are bad too: there is a second cause, or this is flaky. Remove these and bisect again."
                if self.is_bad(rest)
                else "With all the other flags, the run is good."
            )
        return True

    def _shows_it(self, trial: Summary) -> bool:
        return bool(failed_by_itself(trial))


class ByLoss(ByFailure):
    verb = "change its loss"
    _reference: Sequence[Summary] = ()

    @staticmethod
    def most_trials(questions: int, repeats: int) -> int:
        return questions + 5

    def is_bad(self, variant: Variant) -> bool:
        if self._reference:
            return super().is_bad(variant)
        self._reference = _succeeded(self.measure([self.empty])[0]).trials
        if self._reference[0].loss is None:
            raise NoAnswerError("The trainer logs no loss. See `step_pattern`.")
        [trial] = self.measure([self.full])[0].trials
        if failed_by_itself(trial) and not self._shows_it(trial):
            raise _fails(self.full)
        return self._shows_it(trial)

    def _shows_it(self, trial: Summary) -> bool:
        if trial.cause and trial.cause.kind == "loss_not_finite":
            return True
        return not failed_by_itself(trial) and loss_departs([trial], self._reference, self.record.loss_tolerance)


class BySlowness(Judge):
    """A set is slow when it is nearer the full set than the empty one. Both ends get a verdict by the usual rule."""

    verb = "slow down"
    _midway: float | None = None
    _noise = 0.0

    @staticmethod
    def most_trials(questions: int, repeats: int) -> int:
        return (questions + 2) * repeats

    def is_bad(self, variant: Variant) -> bool:
        if self._midway is None:
            return self._measure_ends()
        if variant.name == self.empty.name:
            return False
        times: list[float] = []
        while len(times) < self.record.repeats:
            if not (measured := self.measure([variant])[0].measured):
                return False
            times += _log_times(measured)
            if abs(fmean(times) - self._midway) > _STANDARD_ERRORS * self._noise / math.sqrt(len(times)):
                break
        return fmean(times) > self._midway

    def confirms(self, culprits: Variant, rest: Variant) -> bool:
        whole = self.comparisons[self.full.name].ratio or 1
        comparison = self._compared(*self.measure([culprits, self.empty], self.record.repeats))
        self.evidence.append(f"That costs {(comparison.ratio or 1) - 1:+.1%}; all the flags cost {whole - 1:+.1%}.")
        if math.log(comparison.ratio or 1) < _MOST_OF_IT * math.log(whole):
            self.evidence.append("So other flags are slow too. `slicebench flags ablate` gives the cost of each.")
        return comparison.verdict == "slower"

    def _measure_ends(self) -> bool:
        full, empty = map(_succeeded, self.measure([self.full, self.empty], self.record.repeats))
        times = [_log_times(side.measured) for side in (full, empty)]
        self._midway, self._noise = fmean(map(fmean, times)), math.sqrt(fmean(map(variance, times)))
        verdict = self._compared(full, empty).verdict
        if verdict == "inconclusive":
            self.evidence.append("The verdict is inconclusive. More repeats could show a small slowdown.")
        return verdict == "slower"

    def _compared(self, side: VariantTrials, empty: VariantTrials) -> Comparison:
        rules = Rules(FALSE_VERDICT_RATE, self.record.margin, self.record.loss_tolerance)
        self.comparisons[side.variant.name] = comparison = compare(side, empty, rules)
        return comparison


JUDGES: dict[str, type[Judge]] = {"failure": ByFailure, "slowness": BySlowness, "loss": ByLoss}


def _succeeded(side: VariantTrials) -> VariantTrials:
    if len(side.measured) < len(side.trials):
        raise _fails(side.variant)
    return side


def _fails(variant: Variant) -> NoAnswerError:
    return NoAnswerError(f"The run fails with {variant.name}, so it cannot be measured. Try --by failure.")


def _log_times(trials: Iterable[Summary]) -> list[float]:
    return [math.log(trial.step_time_s) for trial in trials if trial.step_time_s]
