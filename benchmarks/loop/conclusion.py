"""What a run concludes, as data. A finished experiment stores it, so the names of these fields are format."""

import hashlib
import json
from typing import Any

from pydantic import ConfigDict, Field

from benchmarks.measure.outcomes import Outcomes
from benchmarks.record import Record
from benchmarks.spec.keys.metrics import CHIP_TIME, MetricInfo
from benchmarks.store.records import RunRecord, Versioned
from benchmarks.store.runs import StoredRun
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison
from benchmarks.verdicts.intervals import Verdict
from benchmarks.verdicts.ranking import Ranked


class Statement(Record):
    """A sentence of an answer, with the list that belongs to it."""

    text: str
    items: tuple[str, ...] = ()
    numbers: tuple[int, ...] = ()
    """The number of each item, if the list is numbered."""
    is_ranking: bool = False
    """Whether the items are rows of padded columns, whose numbers must be aligned too."""

    def lines(self) -> list[str]:
        """Return the statement as the terminal and the JSON's `answer` have it."""
        lines = [self.text]
        for position, item in enumerate(self.items):
            if not self.numbers:
                lines.append(f"  {item}")
            elif self.is_ranking:
                lines.append(f"{self.numbers[position]:>3}. {item}")
            else:
                lines.append(f"  {self.numbers[position]}. {item}")
        return lines


class Effect(Record):
    """What happened when an ablation left out one flag or bundle. It is a row of the ablation's table."""

    variant: str
    left_out: str
    flags: tuple[str, ...]
    role: str | None
    baseline: str
    ratio: float | None
    ci95: tuple[float | None, float | None]
    verdict: Verdict
    loss_departs: bool
    breaks: bool
    """Whether every trial failed, though the baseline can run."""
    mends: bool
    """Whether every trial succeeded, though every trial of the baseline failed."""
    failed_trials: int
    metric: MetricInfo = CHIP_TIME
    caveats: tuple[Caveat, ...] = ()
    matters_together: bool = False
    """Whether it showed no effect, and yet leaving out all such parts at once had one."""
    screened: bool = False
    """Whether it had only the one trial of a screen. That gives a ratio, and never a verdict."""
    changes_program: bool | None = None
    """Whether leaving it out changes the optimised HLO, if a compiler said. Equal HLO does not rule out an effect."""

    @property
    def outcome(self) -> str:
        """Return the verdict, unless leaving the part out decides whether the run works at all."""
        if self.breaks:
            return "breaks the run"
        if self.mends:
            return "mends the run"
        if self.screened:
            return "only screened"
        return self.verdict

    @property
    def cautions(self) -> list[str]:
        """Return what must be known beside the ratio."""
        cautions = []
        if self.loss_departs:
            cautions.append("loss departs")
        if self.failed_trials and self.ratio:
            cautions.append("fails at times")
        if self.matters_together:
            cautions.append("in a group that matters")
        if self.changes_program:
            cautions.append("changes the HLO")
        return cautions


class Conclusion(Record):
    """The answer that a strategy draws from a run's outcomes."""

    ok: bool
    statements: tuple[Statement, ...] = ()
    summary: tuple[str, ...] = ()
    """Whole sentences with which a report opens. This is empty where the variants' verdicts are the answer."""
    effects: tuple[Effect, ...] = ()
    """The table of an ablation, with the largest effect first."""
    findings: dict[str, Any] = Field(default_factory=dict)
    """The keys that the strategy adds to the result's JSON."""
    ranking: tuple[Ranked, ...] | None = None
    """The ranking, if the strategy draws it. Otherwise it is drawn from all the trials alike."""
    fresh_rounds: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    """For a variant that was picked for its figures, the rounds that did not pick it. Its figures come from these."""
    is_cut_by_budget: bool = False
    """Whether the strategy itself ended its search early, to keep within the chip-hours."""

    # A finding has no declared type, so an infinity that was stored as a string would come back as a string.
    model_config = ConfigDict(ser_json_inf_nan="constants")

    @property
    def answer(self) -> list[str]:
        """Return the lines of all the statements."""
        lines = []
        for statement in self.statements:
            lines += statement.lines()
        return lines


class StoredConclusion(Versioned):
    """All that a finished experiment's strategy said. With it, a reader need not replay the experiment."""

    conclusion: Conclusion
    comparisons: dict[str, Comparison]

    model_config = ConfigDict(ser_json_inf_nan="constants")


def stored_conclusion(run: StoredRun, outcomes: Outcomes) -> StoredConclusion | None:
    """Return the conclusion that was stored for exactly these outcomes and options, if there is one."""
    if run.record.experiment is None:
        return None
    return run.conclusion(evidence_digest(run.record, outcomes), StoredConclusion)


def evidence_digest(record: RunRecord, outcomes: Outcomes) -> str:
    """Return a digest of what a conclusion is drawn from. Stored conclusions are found by it, so never change it.

    A retry, a further trial or an amended option gives another digest, so an earlier conclusion no longer applies.
    """
    assert record.experiment
    trials = []
    for (name, round_number), summary in sorted(outcomes.items()):
        trials.append([name, round_number, summary.retry, summary.state])
    options = record.experiment.model_dump(mode="json")["options"]
    evidence = json.dumps({"options": options, "trials": trials}, sort_keys=True)
    return hashlib.sha256(evidence.encode()).hexdigest()[:32]
