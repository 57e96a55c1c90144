"""The strategy of a run that `import-logs` made. It has trials that ran elsewhere, and never asks for one."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.errors import InputError
from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.verdicts.compare import Rules


class Imported(Strategy):
    """Its options are `trials`, the number of each variant's, and `digest`, which stands for all that was imported."""

    def check_resumable(self) -> None:
        raise InputError(
            f"The run {self.record.id} was imported from logs, so slicebench cannot run its trials. To import other "
            "logs, use `slicebench import-logs`. To run the recipe, use `slicebench run`."
        )

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        return []

    def to_retry(self, outcomes: Outcomes, variants: Mapping[str, Variant]) -> set[Key]:
        return set()

    def is_finished(self, outcomes: Outcomes) -> bool:
        """Return False only while the import is under way, or after it was killed."""
        return len(outcomes) >= self.most_trials()

    def most_trials(self) -> int:
        return int(sum(self.options["trials"].values()))

    def rules(self, false_verdict_rate: float) -> Rules:
        """Two trials with one round's number did not run together, so nothing is paired."""
        return replace(super().rules(false_verdict_rate), paired=False)
