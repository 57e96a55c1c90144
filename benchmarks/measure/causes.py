"""Say why a process failed, in a sentence that quotes its error and names the flag or the limit where it can."""

import re
import signal
from collections.abc import Sequence

from benchmarks.spec.variant import Variant
from benchmarks.store.records import Cause
from benchmarks.trainers.faults import Fault, error_rules, faults_of
from benchmarks.trainers.registry import trainer_of
from runner.events import LEAD, STILL_RUNNING, Exited
from runner.last_words.errors import LastError, last_error, signal_of
from runner.last_words.shapes import Printed
from runner.last_words.tails import excerpt
from xla_flags.complaints import complaints

_WORDING = {"unknown_flag": "Unknown flag", "bad_flag_value": "Bad value in", "refused_flags": "The compiler refuses"}
_LONGEST_QUOTE = 400
_GOES_ON = re.compile(r"(?::|validation errors? for \w+|throwing an instance of '.*')$")
"""A message whose first line ends like this says what is wrong only in the next lines."""
_PYDANTICS_DETAILS = re.compile(r" \[type=\w+, input_value=.*|For further information visit \S+")
_DIFFERS_BETWEEN_TRIALS = re.compile(
    r"\b0x[0-9a-f]{8,}\b|\b[0-9a-f]{16,}\b|(?<=pid[ =])\d+|(?<=PID )\d+|\d{4}-\d\d-\d\d[T ][\d:.,]{8,}Z?"
    r"|\b(?:\d{1,3}\.){3}\d{1,3}\]?:\d+|(?<=/tmp/tmp)\w{8}|(?<=/tmp\.)[A-Za-z0-9]{10}\b"
    r"|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)


def cause_of(exited: Exited, variant: Variant) -> Cause:
    """Return the cause of a process's failure, judged by its last lines and by how it ended."""
    flag_cause = _flag_cause(exited, variant)
    if flag_cause:
        return flag_cause
    if exited.reason.startswith("OOMKilled"):
        message = f"{exited.source} ran out of host memory: its container passed its memory limit."
        return Cause(kind="out_of_memory", message=message, exit_code=exited.exit_code, memory="host")
    if exited.exit_code is None and exited.reason != STILL_RUNNING:
        return Cause(kind="pod_lost", message=f"The pod of {exited.source} was taken away: {exited.reason}.")
    error = error_of(exited, variant)
    if not error:
        return Cause(kind="exit", message=_how_it_ended(exited), exit_code=exited.exit_code)
    return _cause_of_error(error, exited, variant)


def cause_of_early_stop(last_lines: Sequence[str], variant: Variant) -> Cause | None:
    """Return why a trainer that exited with 0 stopped short, if its last lines say so.

    A script may also lose its trainer's exit status, as `python train.py | tee log` does.
    """
    exited = Exited("", 0, 0, LEAD, 0, tail=tuple(last_lines))
    flag_cause = _flag_cause(exited, variant)
    if flag_cause:
        return flag_cause
    error = error_of(exited, variant)
    if not error or not (error.is_certain or error.printed.shape == "crash"):
        return None
    return _cause_of_error(error, exited, variant)


def shown_tail(lines: Sequence[str], variant: Variant, count: int) -> tuple[str, ...]:
    """Return at most `count` of a process's last lines, among them the one that says why it ended."""
    rules = error_rules(trainer_of(variant), variant.settings)
    return excerpt(lines, last_error(lines, rules, exit_code=1), count)


def error_of(exited: Exited, variant: Variant) -> LastError | None:
    return last_error(exited.tail, error_rules(trainer_of(variant), variant.settings), exited.exit_code)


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


def _cause_of_error(error: LastError, exited: Exited, variant: Variant) -> Cause:
    fault = next((fault for fault in faults_of(trainer_of(variant)) if fault.rule == error.rule), None)
    quote = _without_particulars(_quote_with_chain(error.printed, fault), exited, variant)
    if not fault:
        kind = "too_few_steps" if exited.exit_code == 0 else "exit"
        message = f"{_how_it_ended(exited)} Its last error: {quote}"
        return Cause(kind=kind, message=message, exit_code=exited.exit_code, error=quote)
    message = f"{exited.source} {fault.says}: {quote}"
    killed_by = signal_of(exited.exit_code)
    if killed_by and killed_by != signal.SIGABRT:  # An abort is the usual end of a fatal error.
        message = f"{message.removesuffix('.')}. It was then killed by {killed_by.name}."
    if fault.advice:
        message = f"{message.removesuffix('.')}. {fault.advice}"
    return Cause(kind=fault.kind, message=message, exit_code=exited.exit_code, error=quote, memory=fault.memory)


def _quote_with_chain(printed: Printed, fault: Fault | None) -> str:
    """Quote an error, and the first exception of its chain if that says something else."""
    quote = _quote(printed, fault)
    first = printed
    while first.earlier:
        first = first.earlier
    first_quote = _quote(first, fault)
    if first_quote.partition(": ")[2] in quote and (": " in first_quote or first is printed):
        return quote
    link = "from" if printed.is_raised_from_earlier else "while handling"
    return f"{quote} ({link} {first_quote})"


def _quote(printed: Printed, fault: Fault | None) -> str:
    """Return as much of a message as says what went wrong."""
    text = "\n".join(printed.lines)
    match = re.search(fault.pattern, text) if fault else None
    if match and match.groupdict().get("quote"):
        return match["quote"]
    count = text.count("\n", 0, match.end()) + 1 if match else 1
    if _GOES_ON.search(printed.lines[0]):
        count = max(count, 3)
    lines = [_PYDANTICS_DETAILS.sub("", line) for line in printed.lines[:count]]
    quote = " ".join(" ".join(lines).split())
    if len(quote) > _LONGEST_QUOTE:
        return quote[:_LONGEST_QUOTE] + "..."
    return quote


def _without_particulars(quote: str, exited: Exited, variant: Variant) -> str:
    """Leave out addresses, times and names of trials, so that the same fault reads the same in every trial."""
    if exited.workload:
        quote = re.sub(rf"\b{re.escape(exited.workload)}\b", "*", quote)
    quote = re.sub(rf"\b{re.escape(variant.id)}-r\d+(?:-retry\d+)?", "*", quote)
    return _DIFFERS_BETWEEN_TRIALS.sub("*", quote)


def _how_it_ended(exited: Exited) -> str:
    status = exited.exit_code
    if status is None:
        return f"{exited.source} failed."
    if status == 0:
        return f"{exited.source} exited with 0 before its last step."
    message = f"{exited.source} ended with exit status {status}"
    killed_by = signal_of(status)
    if killed_by:
        message += f" ({killed_by.name})"
    message += "."
    if exited.reason not in ("", "Error"):
        message += f" {exited.reason}."
    return message
