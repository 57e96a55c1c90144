"""Read what a compiler said about one set of flags."""

import re
import signal
from collections.abc import Iterator, Sequence

from xla_flags.compilers.probing import GivenFlag, Reply
from xla_flags.compilers.results import Finding, Kind
from xla_flags.complaints import complaints

_LOGGED = re.compile(r"^([WEF])\d{4} [^\]\n]*\] (.*)", re.MULTILINE)
_FROM_LIBTPU = ("Unknown command line flag", "Illegal value '")
_TPU_DEPRECATIONS = re.compile(r"\[DEPRECATED_XLA_TPU_FLAG_USE\].*((?:\n[a-z]+: .*)+)")
_XLA_DEPRECATION = re.compile(r"(.*?)(?:deprecated|no longer supported)", re.IGNORECASE)
_XLA_IGNORED_VALUE = re.compile(r"Unknown [\w ]+: (\S+)")
_ADVICE = re.compile(r"Please (?:dis|en)able it with (?:--)?(\w+=\w+)")
_ABOUT_THIS_MACHINE = re.compile(
    r"No such file or directory|Can't open flagfile|Permission denied|No space left|Cannot allocate memory|bad_alloc"
)
_LONGEST_REASON = 500
_GIST_LENGTH = 60


def parse_errors(reply: Reply, flags: Sequence[GivenFlag]) -> Iterator[tuple[Finding, tuple[GivenFlag, ...]]]:
    """Yield a finding, with its flags, for each unknown flag and bad value that the compiler names."""
    left = list(flags)
    for complaint in complaints(reply.output.splitlines()):
        channel = "LIBTPU_INIT_ARGS" if complaint.line.startswith(_FROM_LIBTPU) else "XLA_FLAGS"
        named = tuple(flag for flag in left if flag.channel == channel and flag.names & set(complaint.names))
        if named and complaint.kind != "refused_flags":
            left = [flag for flag in left if flag not in named]
            yield Finding(complaint.kind, complaint.line, texts(named)), named


def refusal(reply: Reply, culprits: Sequence[GivenFlag]) -> Finding:
    # XLA's parsers of enums and lists each complain in words of their own, or in none.
    kind: Kind = "bad_flag_value" if "Flag parsing failed" in reply.output else "refused_flags"
    return Finding(kind, reason(reply), texts(culprits))


def reason(reply: Reply) -> str:
    """Return in one line why the compiler failed."""
    logged = [message for level, message in _LOGGED.findall(reply.output) if level != "W"]
    printed = re.findall(r"^ERROR: (.*)", reply.output, re.MULTILINE)
    if reply.exit_status < 0:
        ending = f"The compiler crashed ({signal.strsignal(-reply.exit_status)})."
    else:
        ending = f"The compiler exited with status {reply.exit_status} without compiling."
    candidates = [*printed, *logged, ending]
    words = " ".join((reply.error or candidates[0]).split())
    return words if len(words) <= _LONGEST_REASON else f"{words[:_LONGEST_REASON]}..."


def fail_alike(first: Reply, second: Reply) -> bool:
    """Return whether both failed, and for the same reason apart from its numbers."""

    def gist(reply: Reply) -> str:
        return re.sub(r"\d", "", reason(reply))[:_GIST_LENGTH]

    return not first.passed and not second.passed and gist(first) == gist(second)


def blames_this_machine(reply: Reply) -> bool:
    """Return whether the fault is this machine's, as when a flag names a file that only the user's image has."""
    return bool(_ABOUT_THIS_MACHINE.search(reason(reply)))


def advised_flag(reply: Reply) -> str | None:
    advice = _ADVICE.search(reply.error + reply.output)
    return f"--{advice[1]}" if advice else None


def warnings(reply: Reply, flags: Sequence[GivenFlag]) -> Iterator[Finding]:
    """Yield at most one warning for each flag that the compiler calls deprecated or ignores."""
    deprecations = "".join(_TPU_DEPRECATIONS.findall(reply.output))
    deprecated = set(re.findall(r"\n[a-z]+: (\w+)", deprecations))
    logged = [message for _, message in _LOGGED.findall(reply.output)]
    for flag in flags:
        names = flag.names & deprecated
        if names:
            yield Finding("deprecated_flag", f"libtpu has deprecated {names.pop()}.", (flag.text,))
            continue
        for message in logged:
            finding = _warning_about(flag, message)
            if finding:
                yield finding
                break


def _warning_about(flag: GivenFlag, message: str) -> Finding | None:
    # A flag that is named after the word "deprecated" is the replacement.
    subject = _XLA_DEPRECATION.match(message)
    if subject and flag.names & set(re.findall(r"\w+", subject[1])):
        return Finding("deprecated_flag", message, (flag.text,))
    value = _XLA_IGNORED_VALUE.fullmatch(message)
    if value and flag.text.endswith(f"={value[1]}"):
        return Finding("ignored_flag", message, (flag.text,))
    return None


def texts(flags: Sequence[GivenFlag]) -> tuple[str, ...]:
    return tuple(flag.text for flag in flags)
