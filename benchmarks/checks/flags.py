"""A compiler's result in the recipe's terms: who set each flag, and the command-line edit that mends it."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.checks.compiler import compiler_result
from benchmarks.checks.static import Finding
from benchmarks.checks.unchecked import Unchecked
from benchmarks.checks.which_compiler import Choice, Chooser
from benchmarks.spec.variant import Variant
from xla_flags import PlacedFlag, compilers
from xla_flags.routing import platform_of

_ADDED_BY_OPTION = "--add-xla-flag"


@dataclass(frozen=True)
class Answer:
    result: compilers.Result
    choice: Choice
    findings: tuple[Finding, ...]
    fix: tuple[str, ...]
    """Options to add to the command line."""
    blocks: bool
    """It is a refusal by the compiler that the run would use."""
    unchecked: Unchecked | None = None

    @property
    def leaves_doubt(self) -> bool:
        """What other versions are known to refuse matters only while the image's own has not answered."""
        return self.result.status == "not_checked" or bool(self.result.ok and self.choice.doubt)

    @property
    def line(self) -> str:
        status = self.result.status.replace("_", " ")
        return f"{self.result.compiler} ({self.choice.why}); {self.result.method}: {status}"


class CompilerChecks:
    """Variants with the same flags, chip and compiler share one answer."""

    def __init__(self, libtpu: str | None, store: str | None, say: Callable[[str], None]) -> None:
        self._chooser, self._say = Chooser(libtpu, store), say
        self._answers: dict[object, Answer] = {}

    def answer(self, variant: Variant) -> Answer:
        choice, accelerator = self._chooser.choice(variant), variant.accelerator
        key = (choice, accelerator.platform, accelerator.chip, variant.settings.python, variant.flags.flags)
        if key not in self._answers:
            self._say(f"Checking the flags of {variant.name}")
            self._answers[key] = _explained(compiler_result(variant, choice.libtpu), choice, variant.flags.flags)
        return self._answers[key]


def _explained(result: compilers.Result, choice: Choice, flags: Sequence[PlacedFlag]) -> Answer:
    doubt = None if result.compiler == f"jaxlib {choice.jaxlib}" else choice.doubt
    by_text = {flag.text: flag for flag in flags}
    fix, advice = _fix(result.fix, by_text) if result.fix else ((), "")
    findings = []
    unchecked = None
    for found in result.findings:
        message = _message(found, result.compiler, by_text)
        if found.severity == "error" and found.kind != "not_checked":
            message += advice + _other_variable(found, by_text)
            if doubt:
                message += f"\nThis may not be the image's compiler, so it does not block `run`. {doubt}."
        findings.append(Finding(severity=found.severity, message=message, flags=found.flags))
        if found.is_failed_install:
            unchecked = Unchecked("the TPU flags", found.message, findings[-1])
    if doubt and result.ok and flags:
        message = f"{result.compiler} accepts the flags, but may not be the image's compiler. {doubt}."
        findings.append(Finding(severity="warning", message=message))
    blocks = result.status == "refused" and not doubt
    return Answer(result, choice, tuple(findings), fix, blocks, unchecked)


def _message(found: compilers.Finding, compiler: str, by_text: dict[str, PlacedFlag]) -> str:
    what = {
        "not_checked": f"Not checked by {compiler}",
        "deprecated_flag": f"Deprecated in {compiler}",
        "ignored_flag": f"Ignored by {compiler}",
    }.get(found.kind, f"Refused by {compiler}")
    together = ["Only these together cause it:"] if len(found.flags) > 1 and found.kind == "refused_flags" else []
    sources = [f"  {text}, set by {by_text[text].source}" for text in found.flags]
    return "\n".join([f"{what}: {found.message}", *together, *sources])


def _other_variable(found: compilers.Finding, by_text: dict[str, PlacedFlag]) -> str:
    """libtpu does not parse XLA's general flags, such as xla_disable_hlo_passes."""
    flags = [by_text[text] for text in found.flags]
    is_general = flags and all(it.channel != "XLA_FLAGS" and not platform_of(it.name) for it in flags)
    if found.kind != "unknown_flag" or not is_general or not compilers.check_xla("cpu", found.flags).ok:
        return ""
    return f"\nXLA itself knows it. To keep it, move it: --set {shlex.quote('env.XLA_FLAGS=' + ' '.join(found.flags))}"


def _fix(fix: compilers.Fix, by_text: dict[str, PlacedFlag]) -> tuple[tuple[str, ...], str]:
    """On the command line removals come before additions, so one cannot undo the other."""
    removed = [by_text[text] for text in fix.remove]
    to_drop = [flag.text for flag in removed if _ADDED_BY_OPTION in flag.origin]
    options = (
        *(f"--remove-xla-flag={flag.name}" for flag in removed if flag.origin != _ADDED_BY_OPTION),
        *(f"--add-xla-flag={text}" for text in fix.add),
    )
    steps = [shlex.join(options)] if options else []
    steps += [f"leave {shlex.join(to_drop)} out of {_ADDED_BY_OPTION}"] if to_drop else []
    return options, f"\nThis edit passes the same check: {', and '.join(steps)}"
