"""The recipe keys for long runs: duration, stalls, checkpoints, disruptions and objectives."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from benchmarks.spec.keys.values import Duration
from runner.settings import Count, Positive, Section, Switch
from runner.workload import Method
from xla_flags.routing import Role

ENDLESS_STEPS = 1_000_000_000
"""What a trainer is asked for when only the duration should end it."""


class Stall(Section):
    """A lack of steps. Time in a queue, without the cluster's API or without a client does not count."""

    after: Duration | None = None
    """Since the last step. By default an hour, or ten times the longest wait for a step so far if that is more."""
    before_first_step: Duration | None = None
    """From the start of each attempt. By default three hours; for a `command`, three hours without any output."""
    then: Literal["restart", "stop", "warn"] = "restart"
    """With no restarts left, `restart` stops it too."""


class Checkpoints(Section):
    """For a trainer that can be told to save checkpoints. Its own `params` win over these."""

    period: Positive | None = None
    """In steps. By default the model's, or 100."""
    kept: Positive | None = None
    """By default 3."""


class Disruption(Section):
    method: Method
    role: Role | None = None
    """Its first process is hit. By default the one that holds chips: worker under Pathways, and else trainer."""
    at_step: Count | None = None
    after: Duration | None = None
    """Counted from the first step."""

    @model_validator(mode="after")
    def _has_one_trigger(self) -> Self:
        if (self.at_step is None) == (self.after is None):
            raise ValueError("Give exactly one of at_step and after")
        return self


class Objectives(Section):
    """A trial that misses one makes the run exit with 1."""

    min_goodput: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    max_restarts: Count | None = None
    """Including those that disruptions cause."""
    max_step_time: Duration | None = None
    """For the median."""
    max_recovery: Duration | None = None
    finite_loss: Switch = True
    """A loss that is not finite makes the trial invalid, and ends one that has a `duration` at once."""


class SoakKeys(Section):
    duration: Duration | None = None
    """Stop each trial this long after its first start, as succeeded. `steps` then has no end by default."""
    stall: Stall = Field(default_factory=Stall)
    crash_loop_limit: Positive | None = 10
    """A trial fails after this many restarts in a row that reach no new step."""
    checkpoints: Checkpoints | None = None
    disruptions: tuple[Disruption, ...] = ()
    """Faults to inject. One that never fires, or that training does not recover from, fails the run."""
    objectives: Objectives = Field(default_factory=Objectives)
