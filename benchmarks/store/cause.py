"""The stored cause of a trial's failure."""

from benchmarks.record import Record


class Cause(Record):
    """Says why a trial did not succeed, or what failed on the way to its success."""

    kind: str
    """One of these, or a value that a trainer or a later release adds:

    - unknown_flag, bad_flag_value, refused_flags: the compiler did not accept the flags.
    - out_of_memory: a process ran out of device or host memory.
    - disk_full: a process could not write for lack of space.
    - tpu_fault, gpu_fault, nccl_fault: the chips, their runtime or their collectives failed.
    - bad_config: the trainer did not accept its settings.
    - training_stopped: the trainer stopped early, and said why.
    - peer_lost: a process lost another one, whose own error is not known.
    - exit: a process ended with another status than 0, for no reason that we recognise.
    - pod_lost: a pod was taken away.
    - crash_loop: too many attempts in a row failed without progress.
    - stall: the trainer made no step for too long.
    - image_pull: a pod could not pull its image.
    - not_started: the workload held chips or quota for too long, while some of its pods could not start.
    - time_limit: the trial passed its `time_limit`.
    - too_few_steps: too few steps were logged, or none could be timed.
    - loss_not_finite: the loss was NaN or infinite.
    - refused: the back end did not accept the workload.
    - cancelled: the run was cancelled.
    - budget: the run was about to pass its `chip_hours`.
    - lost: the workload disappeared.
    - failed: the workload failed, and no process is known to be the reason.
    """
    message: str
    exit_code: int | None = None
    error: str | None = None
    """The exception or fatal line that the message quotes. It does not say which process printed it."""
    memory: str | None = None
    """For out_of_memory this is device or host, if the error says which."""
