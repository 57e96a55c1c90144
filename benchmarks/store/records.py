"""What the store holds. Add a field only with a default, and never change the meaning of one. See formats.py."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from benchmarks.planning.trials import RunIdentity
from benchmarks.record import Record
from benchmarks.spec.variant import Variant
from runner.events import Cursor, Ended, Exited, Gap, Interrupted, Started

FinalState = Literal["succeeded", "failed", "invalid", "stalled", "cancelled", "lost"]
State = Literal["pending", "queued", "running"] | FinalState


class Versioned(Record):
    format: int = 1


class Experiment(Record):
    """What decides a run's next trials, when that is not a fixed number of rounds."""

    kind: str
    options: dict[str, Any] = Field(default_factory=dict)


class RunRecord(Versioned, RunIdentity):
    created: float
    slicebench: str
    """The version that started it."""
    command_line: tuple[str, ...] = ()
    working_dir: str = "."
    context: str | None = None
    kubeconfig: str | None = None
    """The cluster as it was resolved at the start, so that no later client follows an ambient context."""
    variants: Sequence[Variant]
    repeats: int
    """For an adaptive run, the most."""
    margin: float
    loss_tolerance: float
    max_parallel: int | None = None
    max_chips: int | None = None
    experiment: Experiment | None = None
    unknown: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """The stored keys that this version does not know."""

    @property
    def unknown_settings(self) -> list[str]:
        """The names of all that the run uses and this version does not know."""
        names = dict.fromkeys(self.unknown)
        for variant in self.variants:
            names.update(dict.fromkeys(variant.unknown))
        return list(names)


class Amendment(Versioned):
    """Options of the run's experiment that were changed later. The latest holds."""

    options: dict[str, Any]


class AddedVariant(Versioned):
    """One that an experiment came up with along the way."""

    variant: Variant


class Intent(Versioned):
    """Written before a submit, so that a workload is never sent without a trace."""

    variant: str
    round: int
    retry: int
    workload: str
    at: float


class Submission(Versioned):
    uid: str
    at: float


class Cancellation(Versioned):
    at: float
    withdrawn: bool = False


class Cause(Record):
    kind: str
    message: str
    exit_code: int | None = None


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


@dataclass(frozen=True)
class Log:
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


@dataclass(frozen=True)
class Mark:
    """Something that the loop did or saw."""

    at: float
    attempt: int
    kind: str
    """log_capped; stall; waiting, if it ended so; or disrupting before one is sent, and then disrupted or missed."""
    message: str = ""
    index: int | None = None
    """Which of the recipe's disruptions it is about."""
    step: int | None = None
    """The last one seen by then."""
    type: Literal["mark"] = "mark"


TrialEvent = Annotated[Started | Exited | Gap | Interrupted | Ended | Decision | Mark, Field(discriminator="type")]


class Chunk(Versioned):
    """All that a trial did between two writes. One object, so that steps, logs and cursor always agree."""

    steps: list[Steps] = Field(default_factory=list)
    logs: list[Log] = Field(default_factory=list)
    happenings: list[TrialEvent] = Field(default_factory=list)
    versions: dict[str, str] = Field(default_factory=dict)
    cursor: Cursor | None = None


Badput = Literal["startup", "recovery", "repeated_steps", "preemption", "stall", "other"]
"""`other` is time between steps and after the last, such as for checkpoints and data."""
BADPUT_NAMES = {"startup": "start-up", "repeated_steps": "repeated steps", "other": "between steps"}
"""Where people are shown other words."""


class Span(Record):
    start: float
    end: float
    kind: Literal["training"] | Badput


class DisruptionOutcome(Record):
    method: str
    role: str
    fired_at: float | None = None
    """None if it never fired."""
    step: int | None = None
    """The last step before it."""
    resumed_from: int | None = None
    """The first step after the restart, if it caused one."""
    recovered_after_s: float | None = None
    """Until training went on. None if it never did."""
    problem: str | None = None
    """Why it fails the run, if it does."""


class Summary(Versioned):
    """A trial's outcome. It can be rebuilt from the trial's chunks."""

    variant: str
    round: int
    retry: int = 0
    workload: str | None = None
    state: State
    steps: int = 0
    """Distinct steps seen."""
    timed_steps: int = 0
    step_time_s: float | None = None
    step_time_resolution_s: float = 0
    """A millisecond if the trainer logs no finer than that."""
    tokens_per_s_per_chip: float | None = None
    tflops_per_chip: float | None = None
    mfu: float | None = None
    time_to_first_step_s: float | None = None
    last_step: int | None = None
    loss: float | None = None
    """At the last step."""
    restarts: int = 0
    preemptions: int = 0
    gaps: int = 0
    goodput: float | None = None
    badput_s: dict[Badput, float] = Field(default_factory=dict)
    """With the goodput's share, these add up to the time from `started` to `ended`."""
    timeline: tuple[Span, ...] = ()
    """In order, without holes, and at most 200: past that, equal stretches, each of its main kind."""
    recoveries_s: tuple[float, ...] = ()
    """For each break in training, from the fault to the next step."""
    repeated_steps: int = 0
    stalls: int = 0
    step_time_percentiles_s: dict[str, float] = Field(default_factory=dict)
    """p50, p90, p99 and max."""
    step_time_drift: float | None = None
    """The step time late in the trial over that early in it, less 1."""
    disruptions: tuple[DisruptionOutcome, ...] = ()
    cause: Cause | None = None
    log_tail: tuple[str, ...] = ()
    started: float | None = None
    ended: float | None = None
    nodes: tuple[str, ...] = ()
    images: dict[str, str] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)

    @property
    def is_finished(self) -> bool:
        return self.state in get_args(FinalState)

    @property
    def elapsed_s(self) -> float:
        """How long it held chips. 0 unless it has both started and ended."""
        return self.ended - self.started if self.started and self.ended else 0
