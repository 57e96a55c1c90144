"""The faults that a log can show, as data. A trainer adds its own in `Trainer.faults`. See docs/failures.md."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal, NamedTuple

from benchmarks.errors import InputError
from runner.last_words.rules import ErrorRule, ErrorRules, Recurs

if TYPE_CHECKING:
    from benchmarks.spec.recipe import Settings
    from benchmarks.trainers.base import Trainer


class Fault(NamedTuple):
    """A row of the table of causes."""

    kind: str
    """The `kind` of the trial's cause."""
    pattern: str
    """A regular expression, which is searched for in the error. If it has a group `quote`, only that is shown."""
    says: str = "failed"
    """What the process did, as in "trainer-3 ran out of disk space"."""
    recurs: Recurs = "maybe"
    """A fault that would recur spends no restart."""
    advice: str = ""
    memory: Literal["device", "host"] | None = None
    is_follow_on: bool = False
    """The fault only follows from another process's failure, so any other error is the better cause."""

    @property
    def rule(self) -> ErrorRule:
        return ErrorRule(self.pattern, self.recurs, self.is_follow_on)


def _any_of(*patterns: str) -> str:
    return "|".join(patterns)


_NCCL_FAILURE = r"NCCL (?:operation .*failed|error|[Ff]ailure|communicator was aborted)|\bnccl[A-Z]\w+Error\b"
_CONNECTION_LOST = r"(?:Socket closed|Connection reset by peer)"

# The first row that matches counts. The wordings are those of JAX, of XLA (https://openxla.org/xla/error_codes), of
# libtpu as its users have reported them, and of Linux.
COMMON_FAULTS = (
    # This row is first because these errors often quote the error of the process that really failed.
    Fault(
        "peer_lost",
        _any_of(
            r"Terminating process because the JAX distributed service",
            r"[Cc]oordination[ _]?[Ss]ervice.*(?:[Ee]rror|fail|unavailable)",
            r"(?:\b[Ee]rror|[Ff]ailed|\b[A-Z_]{7,}: ).*(?<!/)[Cc]oordination[ _]?[Ss]ervice",
            r"(?:another|leader) task (?:died|was preempted)|stopped sending heartbeats",
            r"Barrier timed out|Shutdown barrier has failed",
            r"(?i:gloo).*(?:Connection (?:closed|reset) by peer|Timed out|Read timeout)",
            r"remote process exited|ncclRemoteError|Connection closed by remote peer",
            r"Connection to IFRT proxy server was terminated",
        ),
        "lost another process",
        is_follow_on=True,
    ),
    # NCCL quotes the system's error if it cannot register memory with a network card, or cannot get shared memory.
    Fault(
        "nccl_fault",
        rf"(?:{_NCCL_FAILURE})[\s\S]*(?:Cannot allocate memory|No space left on device)",
        "had an NCCL fault",
    ),
    Fault("disk_full", r"No space left on device|Disk quota exceeded|\bENOSPC\b", "ran out of disk space"),
    Fault(
        "out_of_memory",
        _any_of(
            r"(?<![A-Za-z])_?(?:Array)?MemoryError\b|std::bad_alloc|Cannot allocate memory|can't allocate memory",
            r"[Oo]ut of host memory|[Oo]ut of memory allocating \d+ bytes|out of memory in memory space host",
            r"(?:[Cc]ould not|[Ff]ailed to) alloc(?:ate)? .*(?:pinned host|host memory|on host)",
        ),
        "ran out of host memory",
        memory="host",
    ),
    Fault(
        "out_of_memory",
        r"[Rr]an out of memory in memory space|CompileTime\w*Oom|Exceeded hbm capacity",
        "ran out of device memory",
        recurs="always",
        memory="device",
    ),
    Fault(
        "out_of_memory",
        _any_of(
            r"Error allocating device buffer|Attempting to (?:allocate|reserve) .*That was not possible",
            r"RESOURCE_EXHAUSTED: .*(?:\b(?i:hbm|vmem)\b|Failed to allocate request|OOM when allocating)",
            r"[Oo]ut of memory while trying to allocate|[Oo]ut of memory (?:on|in) (?:HBM|device)",
            r"CUDA_ERROR_OUT_OF_MEMORY|(?i:cuda).{0,20}out of memory|Runtime\w*AllocationFailure",
        ),
        "ran out of device memory",
        recurs="at_start",
        memory="device",
    ),
    Fault("out_of_memory", r"\b[Oo]ut of memory\b", "ran out of memory"),
    Fault(
        "tpu_fault",
        _any_of(
            r"SLICE_FAILURE_|TPU session error|anomalous TPUworker",
            r"halted unexpectedly|Accelerator device halted prematurely",
            r"TPU initialization failed|Unable to initialize backend 'tpu'|TPU is already in use",
            r"(?i:megascale).*(?:HANG_DETECTED|detects a hang|FATAL)",
        ),
        "had a TPU fault",
    ),
    Fault("nccl_fault", _NCCL_FAILURE, "had an NCCL fault"),
    Fault(
        "gpu_fault",
        r"CUDA_ERROR_(?:ECC_UNCORRECTABLE|ILLEGAL_\w+|LAUNCH_FAILED|NVLINK_UNCORRECTABLE)|uncorrectable ECC error",
        "had a GPU fault",
    ),
    Fault(
        "loss_not_finite",
        r"FloatingPointError: invalid value \((?:nan|inf)\)",
        "stopped at a value that was not finite",
        recurs="always",
    ),
    Fault(
        "exit",
        r"\b(?:ModuleNotFound|Syntax|Indentation)Error: |python[\d.]*: (?:No module named |can't open file )",
        "could not load its program",
        recurs="at_start",
    ),
    # This row is last because other faults use these words too. An error with a URL is about storage, not a peer.
    Fault(
        "peer_lost",
        _any_of(
            r"(?:UNAVAILABLE|DEADLINE_EXCEEDED|(?i:connect|\breach|timed out)).* [Cc]oordinator(?![\w/=-])",
            rf"UNAVAILABLE: (?:\w+: ?)?{_CONNECTION_LOST}",
            rf"(?:Xla|Jax)RuntimeError: UNAVAILABLE: (?!.*(?:://|CURL)).*{_CONNECTION_LOST}",
            r"\b[Tt]ask.*[Hh]eartbeat timeout|[Hh]eartbeat timeout.*\b[Tt]ask",
        ),
        "lost another process",
        is_follow_on=True,
    ),
)


def faults_of(trainer: Trainer) -> tuple[Fault, ...]:
    return (*trainer.faults, *COMMON_FAULTS)


def error_rules(trainer: Trainer, settings: Settings) -> ErrorRules:
    """Return what a back end must know of the trainer's faults, to blame the right process and to save restarts."""
    for fault in trainer.faults:
        try:
            re.compile(fault.pattern)
        except re.error as error:
            raise InputError(
                f"The trainer {trainer.name} has a fault, {fault.kind}, whose pattern is no regular expression: "
                f"{error}. Its package must mend that."
            ) from None
    rules = tuple(fault.rule for fault in faults_of(trainer))
    return ErrorRules(rules, settings.step_pattern or trainer.step_pattern)
