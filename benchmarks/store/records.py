"""These are the records that the store holds.

Add a field only with a default, and never rename one or change its meaning. See formats.py. A field to which a later
release may add values is a `str`, with its values listed beside it. With a `Literal`, we would call a record damaged
only because it holds a new value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field

from benchmarks.planning.recipients import Recipients
from benchmarks.planning.trials import RunIdentity
from benchmarks.record import Record
from benchmarks.spec.variant import Variant
from benchmarks.store.artifact import Artifact, ArtifactProblem, Listing
from benchmarks.store.cause import Cause as Cause
from benchmarks.store.evidence import SLOW, Evidence
from runner.events import Ended, Exited, Gap, Interrupted, Started, StoredCursor
from runner.settings import Cluster

FinalState = Literal["succeeded", "failed", "invalid", "stalled", "cancelled", "lost"]
State = Literal["pending", "queued", "running"] | FinalState


class Versioned(Record):
    """The base of every record that is an object of its own in the store."""

    format: int = 1


IMPORTED = "imported"
"""The kind of experiment of a run that was made from saved logs."""


class Experiment(Record):
    """Names the strategy that chooses a run's next trials, when the run is not a fixed number of rounds."""

    kind: str
    """The name of a strategy in benchmarks.experiments."""
    options: dict[str, Any] = Field(default_factory=dict)


class Past(Record):
    """What earlier runs of a recipe say about its trials on one kind of hardware."""

    runs: tuple[str, ...] = ()
    noise: float = 0
    """The standard deviation of the logarithm of a trial's cost."""
    degrees_of_freedom: int = 0
    """How much is known of that noise. With 0, nothing is."""
    has_stragglers: bool = False
    """Whether some trials were too far from their repeats to be explained by that noise."""
    trial_s: float | None = None
    """How long a trial usually held its chips."""


class RunRecord(Versioned, RunIdentity):
    """All that is fixed when a run starts."""

    created: float
    slicebench: str
    """The version that started the run."""
    command_line: tuple[str, ...] = ()
    working_dir: str = "."
    context: str | None = None
    kubeconfig: str | None = None
    """The cluster as it was resolved at the start, so that no later client follows an ambient context."""
    variants: Sequence[Variant]
    repeats: int
    """The number of rounds. An adaptive run may stop before that."""
    margin: float
    loss_tolerance: float
    max_parallel: int | None = None
    max_chips: int | None = None
    share_allocation: bool = False
    chip_hours: float | None = None
    """The budget with which the run started. A `BudgetState` may have replaced it."""
    past: dict[str, Past] = Field(default_factory=dict)
    """What earlier runs of the recipe had shown when this one started, for each kind of trial that it has."""
    experiment: Experiment | None = None
    notify: Recipients | None = None
    prices: dict[str, float] = Field(default_factory=dict)
    """The price of a chip-hour when the run started, for those of its chips that had one."""
    unknown: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """The stored keys that this version does not know."""

    @property
    def is_imported(self) -> bool:
        """Whether its trials ran elsewhere, and were read from their logs."""
        return self.experiment is not None and self.experiment.kind == IMPORTED

    @property
    def unknown_settings(self) -> list[str]:
        """The names of the settings that the run uses and this version does not know."""
        names = dict.fromkeys(self.unknown)
        for variant in self.variants:
            names.update(dict.fromkeys(variant.unknown))
            names.pop(variant.settings.trainer, None)  # An unknown trainer is named once, without its section.
        return list(names)


class Whereabouts(Versioned):
    """A copy of what `cancel` needs to find a run's workloads, in case the run's record can no longer be read."""

    context: str | None
    kubeconfig: str | None
    namespace: str
    created: float

    @classmethod
    def of(cls, run: RunRecord) -> Self | None:
        if run.local:
            return None
        cluster = run.variants[0].settings.cluster
        return cls(
            context=run.context or cluster.context,
            kubeconfig=run.kubeconfig or cluster.kubeconfig,
            namespace=cluster.namespace,
            created=run.created,
        )

    @property
    def cluster(self) -> Cluster:
        return Cluster(context=self.context, kubeconfig=self.kubeconfig, namespace=self.namespace)


class Amendment(Versioned):
    """Options of the run's experiment that were changed after the start. Only the latest amendment counts."""

    options: dict[str, Any]


class AddedVariant(Versioned):
    """A variant that an experiment made after the run had started."""

    variant: Variant


class Turn(Record):
    """One of the trials of a round that share a JobSet."""

    variant: str
    retry: int


class Intent(Versioned):
    """This is written before a workload is submitted, so that none is ever sent without a trace."""

    variant: str
    round: int
    retry: int
    workload: str
    at: float
    turns: tuple[Turn, ...] = ()
    """If the workload is shared, these are all its trials in order. Each gets its intent when its turn comes."""

    @property
    def turn(self) -> int:
        """The position of this trial among `turns`."""
        return [turn.variant for turn in self.turns].index(self.variant)


class Submission(Versioned):
    """This is written after the back end has accepted a workload."""

    uid: str
    at: float


class Cancellation(Versioned):
    """Asks the run's client to stop, or withdraws that request. Only the latest one counts."""

    at: float
    withdrawn: bool = False


class BudgetState(Versioned):
    """Says that a run has stopped at its budget, or gives it another budget. Only the latest one counts."""

    chip_hours: float
    is_spent: bool = False


class ScheduledRun(Versioned):
    """A run of a schedule has begun."""

    run: str


@dataclass(frozen=True)
class Steps:
    """Steps of one attempt, as columns. Rates are for each JAX device."""

    attempt: int
    step: list[int] = field(default_factory=list)
    at: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    loss: list[float | None] = field(default_factory=list)
    tokens: list[float | None] = field(default_factory=list)
    tflops: list[float | None] = field(default_factory=list)
    untimed: dict[str, list[int]] = field(default_factory=dict)
    """The rows whose lines say that the step is not steady, by reason."""


@dataclass(frozen=True)
class Readings:
    """Values of one metric, or of one of its labels, in the order in which an attempt printed them."""

    attempt: int
    name: str
    values: list[float] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """An example of what the pattern found that is not a finite number."""


@dataclass(frozen=True)
class Log:
    """Lines that one process printed in one attempt."""

    attempt: int
    source: str
    lines: list[str]


@dataclass(frozen=True)
class Decision:
    """The loop is stopping the workload, and this is how the trial ends."""

    at: float
    state: FinalState
    cause: Cause | None = None
    type: Literal["decision"] = "decision"


_MarkKindOfAnImport = Literal["imported", "no_clock", "no_start", "log_differs", "maybe_one_run"]
MarkKind = Literal["log_capped", "stall", "waiting", "disrupting", "disrupted", "missed", "turn"] | _MarkKindOfAnImport
"""The kinds of Mark that this version writes and looks for."""


@dataclass(frozen=True)
class Mark:
    """Records something that the loop did or saw."""

    at: float
    attempt: int
    kind: str
    """One of these, or a value of a later release, which readers pass over:

    - log_capped: the trial's log has grown too large, and no more of it is stored.
    - stall: the trainer has made no step for too long.
    - waiting: the workload ended while it was still waiting to start. `message` says what for.
    - disrupting: a fault is about to be injected.
    - disrupted: that fault was injected.
    - missed: that fault could not be injected. `message` says why.
    - turn: the trial's processes are starting in pods that it shares. `message` names that allocation.
    - imported: the trial ran elsewhere. `message` names one of the files that it was read from.
    - no_clock: those files have no times, so the trial's times are made up from its steps' seconds.
    - no_start: they begin after the trainer had started.
    - log_differs: they state a param otherwise than the recipe does. `message` says how.
    - maybe_one_run: they may be another host's files of another trial.
    """
    message: str = ""
    index: int | None = None
    """The position, among the recipe's disruptions, of the one that the mark is about."""
    step: int | None = None
    """The last step that had been seen by then."""
    type: Literal["mark"] = "mark"


TrialEvent = Annotated[Started | Exited | Gap | Interrupted | Ended | Decision | Mark, Field(discriminator="type")]


class Chunk(Versioned):
    """Holds all that a trial did between two writes. It is one object, so its steps, logs and cursor always agree."""

    steps: list[Steps] = Field(default_factory=list)
    logs: list[Log] = Field(default_factory=list)
    happenings: list[TrialEvent] = Field(default_factory=list)
    versions: dict[str, str] = Field(default_factory=dict)
    readings: list[Readings] = Field(default_factory=list)
    devices: int | None = None
    """The fewest JAX devices that the trainer has logged so far."""
    cache_lookups: dict[str, bool] = Field(default_factory=dict)
    """Whether each program hit the compile cache before the trial's first step, by the program's name."""
    cache_error: str | None = None
    listing: Listing | None = None
    """The trial's files. They are listed once, when it has ended."""
    cursor: StoredCursor | None = None


Badput = Literal["startup", "recovery", "repeated_steps", "preemption", "stall", "other"]
"""`other` is time between steps and after the last, such as for checkpoints and data."""
BADPUT_NAMES = {"startup": "start-up", "repeated_steps": "repeated steps", "other": "between steps"}
"""The words that people are shown for a kind of badput, where they differ from its key."""


class Span(Record):
    """A stretch of a trial's time that was spent on one thing."""

    start: float
    end: float
    kind: Literal["training"] | Badput


class DisruptionOutcome(Record):
    """Says what became of one of the recipe's disruptions."""

    method: str
    role: str
    fired_at: float | None = None
    """When the fault was injected. None if it never was."""
    step: int | None = None
    """The last step before the fault."""
    resumed_from: int | None = None
    """The first step after the restart, if the fault caused one."""
    recovered_after_s: float | None = None
    """The time from the fault until training went on. None if it never did."""
    problem: str | None = None
    """Why this disruption makes the run fail, if it does."""


class Summary(Versioned):
    """A trial's outcome. It can be rebuilt from the trial's chunks."""

    variant: str
    round: int
    retry: int = 0
    workload: str | None = None
    allocation: str | None = None
    """The set of pods in which it last ran, if it shared them. Trials with the same one ran on the same hosts."""
    state: State
    steps: int = 0
    """How many different steps were seen."""
    timed_steps: int = 0
    step_time_s: float | None = None
    """The median of the timed steps."""
    mean_step_time_s: float | None = None
    """Their total time over their number. Verdicts go by this."""
    metrics: dict[str, float] = Field(default_factory=dict)
    """The metrics that were read from the log. One with labels has a key for each, such as bandwidth/1GiB."""
    step_time_resolution_s: float = 0
    """A millisecond if the trainer logs only whole milliseconds, and otherwise 0."""
    tokens_per_s_per_chip: float | None = None
    tflops_per_chip: float | None = None
    mfu: float | None = None
    time_to_first_step_s: float | None = None
    compile_cache: str | None = None
    """Whether its training step came from JAX's persistent cache: hit or miss. None if the log does not tell."""
    last_step: int | None = None
    loss: float | None = None
    """The loss at the last step."""
    restarts: int = 0
    preemptions: int = 0
    gaps: int = 0
    goodput: float | None = None
    badput_s: dict[Badput, float] = Field(default_factory=dict)
    """The seconds lost, by kind. With the seconds of training, they add up to the time from `started` to `ended`."""
    timeline: tuple[Span, ...] = ()
    """These are in order and have no holes. More than 200 are merged into equal stretches, each of its main kind."""
    recoveries_s: tuple[float, ...] = ()
    """For each break in training, the time from the fault to the next step."""
    repeated_steps: int = 0
    stalls: int = 0
    step_time_percentiles_s: dict[str, float] = Field(default_factory=dict)
    """The keys are p50, p90, p99 and max."""
    step_time_drift: float | None = None
    """How much slower the late steps were than the early ones. 0.1 means 10% slower."""
    disruptions: tuple[DisruptionOutcome, ...] = ()
    cause: Cause | None = None
    log_tail: tuple[str, ...] = ()
    started: float | None = None
    ended: float | None = None
    nodes: tuple[str, ...] = ()
    images: dict[str, str] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)
    imported_from: tuple[str, ...] = ()
    """The files that it was read from, if it ran elsewhere."""
    artifacts: tuple[Artifact, ...] = ()
    artifact_problems: tuple[ArtifactProblem, ...] = ()
    evidence: Evidence | None = None
    earlier_tries: tuple["Summary", ...] = ()
    """The tries of this trial that `--retry-failed` replaced, the oldest first. Each is stored in its own folder."""

    @property
    def is_finished(self) -> bool:
        return self.state in get_args(FinalState)

    @property
    def has_slow_steps(self) -> bool:
        """Whether any timed step took much longer than the median. This is known of every version's summaries."""
        return self.step_time_percentiles_s.get("max", 0) > SLOW * (self.step_time_s or 0)

    @property
    def elapsed_s(self) -> float:
        """How long the trial held chips. It is 0 unless the trial has both started and ended."""
        return self.ended - self.started if self.started and self.ended else 0
