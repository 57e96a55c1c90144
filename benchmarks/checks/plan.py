"""Make all the checks of a plan, as `slicebench check` reports them."""

from collections.abc import Callable, Iterator, Mapping

from pydantic import Field

from benchmarks.checks.blockers import blockers
from benchmarks.checks.defaults import DefaultFlags, DefaultsFinder
from benchmarks.checks.flags import Answer, CompilerChecks
from benchmarks.checks.memory import check_memory
from benchmarks.checks.model import Compiled
from benchmarks.checks.params import check_params
from benchmarks.checks.scheduling import Scheduling
from benchmarks.checks.static import Finding, known_refusal_findings, static_findings
from benchmarks.checks.unchecked import Unchecked
from benchmarks.planning.plan import Plan
from benchmarks.record import Record
from benchmarks.spec.keys.checks import Checks
from benchmarks.spec.variant import Variant
from benchmarks.text import figure
from benchmarks.trainers.registry import is_only_on_paper
from runner.forecast import spoken
from runner.hardware.chips import GIB

ModelCompiler = Callable[[Variant, str | None], Compiled]
"""Its arguments are the variant and the choice of libtpu."""


class Checked(Record):
    name: str
    ok: bool
    findings: list[Finding]
    compiler: str | None = None
    """This has names and versions. It is None if the compiler was not asked because of earlier errors."""
    fix: tuple[str, ...] = ()
    """With these options, the same compiler accepts the flags."""
    estimated_memory_gib: float | None = None
    compiled_memory_gib: float | None = None
    checks: list[str]
    """These lines say what was checked and how, and what was not."""
    scheduling: Scheduling | None = None
    """It is None unless a cluster was asked. Its reasons are in `findings` or `checks` too."""
    defaults: DefaultFlags | None = None
    """This names the flags that equal their default. It is None if no flag was to be compared."""
    unchecked: list[Unchecked] = Field(default=[], exclude=True)
    """These checks needed a libtpu that could not be installed. JSON has them in `findings`."""


def check_plan(
    plan: Plan,
    compilers: CompilerChecks,
    say: Callable[[str], None],
    compile_model: ModelCompiler | None = None,
    scheduling: Mapping[str, Scheduling] | None = None,
) -> Iterator[Checked]:
    """Check each variant of the plan. Models are compiled only if `compile_model` is given.

    `scheduling` has a cluster's answers, by the variant's name.
    """
    plan_warnings = [Finding(severity="warning", message=warning) for warning in plan.warnings]
    defaults = DefaultsFinder()
    for variant in plan.variants:
        report = _Report(variant, plan.recipe.check, list(plan_warnings))
        report.check_statically()
        is_statically_ok = report.ok
        if is_statically_ok:
            report.ask_compiler(compilers)
            report.find_defaults(defaults)
        report.check_params()
        if is_statically_ok:
            report.estimate_memory()
        report.add_blockers()
        if compile_model:
            report.compile(compile_model, say)
        if scheduling:
            report.add_scheduling(scheduling[variant.name])
        elif variant.settings.cluster.is_named:
            report.checks.append("scheduling: the cluster was not asked; --on-cluster or --context asks it")
        yield report.checked()


class _Report:
    def __init__(self, variant: Variant, leniency: Checks, findings: list[Finding]) -> None:
        self.variant = variant
        self.leniency = leniency
        self.findings = findings
        self.checks: list[str] = []
        self.unchecked: list[Unchecked] = []
        self.answer: Answer | None = None
        self.predictions: list[Finding] = []
        """These findings come from a table or an estimate, and not from the trainer itself."""
        self.has_params_elsewhere = False
        self.estimated_gib: float | None = None
        self.compiled_gib: float | None = None
        self.scheduling: Scheduling | None = None
        self.defaults: DefaultFlags | None = None

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)

    def check_statically(self) -> None:
        self.findings += static_findings(self.variant, with_known_refusals=False)
        if not self.ok:
            self.checks.append("flags: not given to the compiler until the errors below are mended")

    def add_blockers(self) -> None:
        """Add what stops a real run from starting, although a dry run renders in spite of it."""
        for blocker in blockers([self.variant]):
            self.findings.append(Finding(severity="error", message=blocker))

    def ask_compiler(self, compilers: CompilerChecks) -> None:
        answer = compilers.answer(self.variant)
        self.answer = answer
        self.checks.append(f"flags: {answer.line}")
        self.findings += answer.findings
        if answer.unchecked:
            self.unchecked.append(answer.unchecked)
        if answer.leaves_doubt:
            self.findings += known_refusal_findings(self.variant)

    def find_defaults(self, finder: DefaultsFinder) -> None:
        if self.answer and self.answer.result.ok:
            self.defaults = finder.find(self.variant, self.answer)

    def check_params(self) -> None:
        params = check_params(self.variant, self.leniency)
        if params.line:
            self.checks.append(f"params: {params.line}")
        self.findings += params.findings
        self.predictions += params.findings
        self.has_params_elsewhere = params.has_params_elsewhere

    def estimate_memory(self) -> None:
        memory = check_memory(self.variant, self.leniency, self.has_params_elsewhere)
        if memory.line:
            self.checks.append(f"memory: {memory.line}")
        self.findings += memory.findings
        self.predictions += memory.findings
        self.estimated_gib = memory.estimated_gib

    def compile(self, compile_model: ModelCompiler, say: Callable[[str], None]) -> None:
        if self.answer is None or self.answer.result.status == "refused":
            self.checks.append("model: not compiled until the errors below are mended")
            return
        if is_only_on_paper(self.variant):
            message = "The model was not compiled: it is only described, in estimate.architecture, and has no trainer."
            self.findings.append(Finding(severity="error", message=message))
            return
        say(f"Compiling the model of {self.variant.name}")
        compiled = compile_model(self.variant, self.answer.choice.libtpu)
        if compiled.compiler:
            self._turn_predictions_into_warnings()
        if compiled.finding:
            self.findings.append(compiled.finding)
        if compiled.unchecked:
            self.unchecked.append(compiled.unchecked)
            self.checks.append("model: not compiled, because libtpu could not be installed")
        if compiled.bytes_per_chip:
            self.compiled_gib = compiled.bytes_per_chip / GIB
            self.checks.append(f"model: {figure(self.compiled_gib, 3)} GiB a chip, compiled by {compiled.compiler}")

    def _turn_predictions_into_warnings(self) -> None:
        """The real trainer and the real compiler have answered, and their answer decides."""
        for index, finding in enumerate(self.findings):
            if finding in self.predictions:
                self.findings[index] = finding.model_copy(update={"severity": "warning"})

    def add_scheduling(self, scheduling: Scheduling) -> None:
        """Only `never` is an error, since waiting and scaling from zero are normal on a sound cluster."""
        self.scheduling = scheduling
        self.checks.append(f"scheduling on {scheduling.context}: {spoken(scheduling.answer)}")
        for reason in scheduling.reasons:
            message = f"{spoken(reason.answer).capitalize()}: {reason.message}"
            if reason.answer == "yes":
                self.checks.append(f"scheduling: {reason.message}")
            elif reason.answer == "never":
                self.findings.append(Finding(severity="error", message=message))
            else:
                self.findings.append(Finding(severity="warning", message=message))
        settings = self.variant.settings
        if not (settings.image or settings.pathways.headless):
            message = "The recipe names no image, and a run on a cluster needs one. Set `image`."
            self.findings.append(Finding(severity="warning", message=message))

    def checked(self) -> Checked:
        return Checked(
            name=self.variant.name,
            ok=self.ok,
            findings=self.findings,
            compiler=self.answer.result.compiler if self.answer else None,
            fix=self.answer.fix if self.answer else (),
            estimated_memory_gib=self.estimated_gib,
            compiled_memory_gib=self.compiled_gib,
            checks=self.checks,
            scheduling=self.scheduling,
            defaults=self.defaults,
            unchecked=self.unchecked,
        )
