"""This module lets us read a run whose kind of experiment came with a later version."""

from collections.abc import Mapping

from benchmarks.errors import InputError
from benchmarks.loop.conclusion import Conclusion, Statement
from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Outcomes
from benchmarks.planning.trials import Trial
from benchmarks.verdicts.compare import Comparison, VariantTrials


class UnknownExperiment(Strategy):
    """This strategy asks for no trial and gives no verdict, since it cannot know how the trials were chosen."""

    adaptive = True
    tracked = False

    def check_resumable(self) -> None:
        raise InputError(f"{self._problem()} Upgrade slicebench.")

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        return []

    def is_finished(self, outcomes: Outcomes) -> bool:
        """Return False, since only a stored conclusion could show that the run has finished."""
        return False

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        return {}

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        text = f"{self._problem()} It has stored no conclusion, so only its trials are shown."
        return Conclusion(ok=False, statements=(Statement(text=text),), summary=(text,))

    def _problem(self) -> str:
        assert self.record.experiment
        return f"The run {self.record.id} is of a kind that this version lacks ({self.record.experiment.kind})."
