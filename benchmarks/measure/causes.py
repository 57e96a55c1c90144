"""Say why a process failed, in a sentence that names the flag or the limit where it can."""

import re
import signal

from benchmarks.spec.variant import Variant
from benchmarks.store.records import Cause
from runner.events import Exited
from xla_flags.complaints import complaints

_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|out of memory|\bMemoryError|std::bad_alloc", re.IGNORECASE)
_WORDING = {"unknown_flag": "Unknown flag", "bad_flag_value": "Bad value in", "refused_flags": "The compiler refuses"}


def cause_of(exited: Exited, variant: Variant) -> Cause:
    """Return the cause of a process's failure, judged by its last lines and by how it ended."""
    return _flag_cause(exited, variant) or _memory_cause(exited) or _exit_cause(exited)


def _flag_cause(exited: Exited, variant: Variant) -> Cause | None:
    found = complaints(exited.tail)
    if not found:
        return None
    descriptions = {flag.name: f"{flag.text}, set by {flag.source}" for flag in variant.flags.flags}
    sentences = []
    for complaint in found:
        for name in complaint.names:
            description = descriptions.get(name, f"--{name}")
            sentences.append(f"{_WORDING[complaint.kind]} {description}.")
    message = " ".join(dict.fromkeys(sentences))
    first = found[0]
    if first.kind == "refused_flags":
        message += f" {first.line}"
    return Cause(kind=first.kind, message=message, exit_code=exited.exit_code)


def _memory_cause(exited: Exited) -> Cause | None:
    lines = [line for line in exited.tail if _OUT_OF_MEMORY.search(line)]
    if lines:
        detail = lines[0].strip()[:300]
    elif exited.reason == "OOMKilled":
        detail = "its container passed its memory limit."
    else:
        return None
    message = f"{exited.source} ran out of memory: {detail}"
    return Cause(kind="out_of_memory", message=message, exit_code=exited.exit_code)


def _exit_cause(exited: Exited) -> Cause:
    status = exited.exit_code
    if status is None:
        return Cause(kind="pod_lost", message=f"The pod of {exited.source} was taken away: {exited.reason}.")
    message = f"{exited.source} ended with exit status {status}"
    signal_number = status - 128  # A process that a signal has killed gets the status 128 + that signal.
    if signal_number in set(signal.Signals):
        message += f" ({signal.Signals(signal_number).name})"
    message += "."
    if exited.reason not in ("", "Error"):
        message += f" {exited.reason}."
    return Cause(kind="exit", message=message, exit_code=status)
