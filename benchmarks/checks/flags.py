"""Put a compiler's result in the recipe's terms: who set each flag, and which options mend it."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.checks.compiler import compiler_result
from benchmarks.checks.static import Finding
from benchmarks.checks.unchecked import Unchecked
from benchmarks.checks.which_compiler import Choice, Chooser
from benchmarks.spec.variant import Variant
from xla_flags import FlagSet, PlacedFlag, compilers
from xla_flags.routing import platform_of

_HEADINGS = {"not_checked": "Not checked by", "deprecated_flag": "Deprecated in", "ignored_flag": "Ignored by"}


@dataclass(frozen=True)
class Answer:
    result: compilers.Result
    choice: Choice
    findings: tuple[Finding, ...]
    fix: tuple[str, ...]
    """With these options on the command line, the same compiler accepts the flags."""
    blocks: bool
    """The flags were refused by the very compiler that the run would use."""
    unchecked: Unchecked | None = None

    @property
    def leaves_doubt(self) -> bool:
        """The image's own compiler has not answered, so what other versions are known to refuse still matters."""
        return self.result.status == "not_checked" or bool(self.result.ok and self.choice.doubt)

    @property
    def doubt(self) -> str | None:
        """This says why the compiler that answered may not be the run's."""
        return _doubt(self.result, self.choice)

    @property
    def line(self) -> str:
        status = self.result.status.replace("_", " ")
        return f"{self.result.compiler} ({self.choice.why}); {self.result.method}: {status}"


class CompilerChecks:
    """Variants with the same flags, chip and compiler share one answer."""

    def __init__(self, libtpu: str | None, store: str | None, say: Callable[[str], None]) -> None:
        self._chooser = Chooser(libtpu, store)
        self._say = say
        self._answers: dict[object, Answer] = {}

    def answer(self, variant: Variant) -> Answer:
        choice = self._chooser.choice(variant)
        accelerator = variant.accelerator
        key = (choice, accelerator.platform, accelerator.chip, variant.settings.python, variant.flags.flags)
        if key not in self._answers:
            self._say(f"Checking the flags of {variant.name}")
            result = compiler_result(variant, choice.libtpu)
            self._answers[key] = _explained(result, choice, variant.flags)
        return self._answers[key]


def _doubt(result: compilers.Result, choice: Choice) -> str | None:
    if result.compiler == f"jaxlib {choice.jaxlib}":
        return None
    return choice.doubt


def _explained(result: compilers.Result, choice: Choice, flags: FlagSet) -> Answer:
    doubt = _doubt(result, choice)
    by_text = {flag.text: flag for flag in flags.flags}
    fix: tuple[str, ...] = ()
    advice = ""
    if result.fix:
        fix, advice = _options_and_advice(result.fix, flags, by_text)
    findings = []
    unchecked = None
    for found in result.findings:
        message = _message(found, result.compiler, by_text)
        if found.severity == "error" and found.kind != "not_checked":
            message += advice + _advice_to_move(found, by_text)
            if doubt:
                message += f"\nThis may not be the image's compiler, so it does not block `run`. {doubt}."
        finding = Finding(severity=found.severity, message=message, flags=found.flags)
        findings.append(finding)
        if found.is_failed_install:
            unchecked = Unchecked("the TPU flags", found.message, finding)
    if doubt and result.ok and flags.flags:
        message = f"{result.compiler} accepts the flags, but may not be the image's compiler. {doubt}."
        findings.append(Finding(severity="warning", message=message))
    blocks = result.status == "refused" and not doubt
    return Answer(result, choice, tuple(findings), fix, blocks, unchecked)


def _message(found: compilers.Finding, compiler: str, by_text: dict[str, PlacedFlag]) -> str:
    heading = _HEADINGS.get(found.kind, "Refused by")
    lines = [f"{heading} {compiler}: {found.message}"]
    if len(found.flags) > 1 and found.kind == "refused_flags":
        lines.append("Only these together cause it:")
    for text in found.flags:
        lines.append(f"  {text}, set by {by_text[text].source}")
    return "\n".join(lines)


def _advice_to_move(found: compilers.Finding, by_text: dict[str, PlacedFlag]) -> str:
    """Advise XLA_FLAGS for one of XLA's general flags, such as xla_disable_hlo_passes, which libtpu does not parse."""
    if found.kind != "unknown_flag" or not found.flags:
        return ""
    for text in found.flags:
        flag = by_text[text]
        if flag.channel == "XLA_FLAGS" or platform_of(flag.name):
            return ""
    if not compilers.check_xla("cpu", found.flags).ok:
        return ""
    setting = "env.XLA_FLAGS=" + " ".join(found.flags)
    return f"\nXLA itself knows it. To keep it, move it: --set {shlex.quote(setting)}"


def _options_and_advice(
    fix: compilers.Fix, flags: FlagSet, by_text: dict[str, PlacedFlag]
) -> tuple[tuple[str, ...], str]:
    """Return the options that make the fix, and a line that advises them.

    On the command line, removals come before additions. So no option can remove what --add-xla-flag added, and the
    user has to leave that out.
    """
    options = []
    to_leave_out = []
    for text in fix.remove:
        setters = set(flags.set_by.get(text, ()))
        if "flag_option" in setters:
            to_leave_out.append(text)
        if setters != {"flag_option"}:
            options.append(f"--remove-xla-flag={by_text[text].name}")
    options += [f"--add-xla-flag={text}" for text in fix.add]
    steps = []
    if options:
        steps.append(shlex.join(options))
    if to_leave_out:
        steps.append(f"leave {shlex.join(to_leave_out)} out of --add-xla-flag")
    return tuple(options), f"\nThis edit passes the same check: {', and '.join(steps)}"
