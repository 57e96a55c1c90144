"""Compile a variant's own model for chips that are not here, and read its memory."""

import re
import shutil
import subprocess
from dataclasses import dataclass

from benchmarks.checks.static import Finding
from benchmarks.checks.unchecked import Unchecked
from benchmarks.planning.trials import filled_in
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import TrialContext
from benchmarks.trainers.registry import trainer_of
from xla_flags.compilers import InstallError, NotCheckedError, compile_environment, find_libtpu
from xla_flags.compilers.pythons import Python, find_python

TIME_LIMIT_S = 1800

_TOO_LARGE = re.compile(r"RESOURCE_EXHAUSTED.*")
_LONGEST_REASON = 600


@dataclass(frozen=True)
class Compiled:
    compiler: str | None = None
    bytes_per_chip: int | None = None
    finding: Finding | None = None
    unchecked: Unchecked | None = None


def compile_model(
    variant: Variant,
    secrets: Secrets,
    libtpu: str | None = None,
    python: str | None = None,
    time_limit_s: float = TIME_LIMIT_S,
) -> Compiled:
    """`python` has the trainer installed. By default it is the recipe's if this machine has it, else this one."""
    own = variant.settings.python
    try:
        found = find_python(python or (own if own and shutil.which(own) else None))
        return _compile(variant, secrets, libtpu, found, time_limit_s)
    except (NotCheckedError, OSError) as error:
        finding = Finding(severity="error", message=f"The model was not compiled: {error}")
        if isinstance(error, InstallError):
            return Compiled(finding=finding, unchecked=Unchecked("the model's compile", str(error), finding))
        return Compiled(finding=finding)


def _compile(variant: Variant, secrets: Secrets, choice: str | None, python: Python, time_limit_s: float) -> Compiled:
    trainer = trainer_of(variant)
    obstacle = trainer.why_not_compilable(variant, python)
    if obstacle:
        raise NotCheckedError(obstacle)
    on_tpu = variant.accelerator.platform == "tpu"
    libtpu = find_libtpu(choice, python=python.executable) if on_tpu else None
    compiler = str(libtpu or f"jaxlib {python.required('jaxlib').version}")
    flags = [it for it in variant.flags.flags if it.role in ("trainer", "proxy")]
    for_xla = [it.text for it in flags if it.channel == "XLA_FLAGS"]
    for_xla += [] if on_tpu else [f"--xla_force_host_platform_device_count={variant.devices}"]
    with compile_environment(libtpu, [it.text for it in flags if it.channel != "XLA_FLAGS"], for_xla) as environment:
        scratch = environment["TPU_LOG_DIR"]
        params = {key: filled_in(value, scratch, secrets) for key, value in variant.settings.params.items()}
        program = trainer.compile_program(variant, TrialContext("compile", scratch, local=True, params=params))
        own_env = {name: value for name, value in program.env.items() if isinstance(value, str)}
        try:
            done = subprocess.run(
                [python.executable, *program.argv[1:]],
                env=environment | own_env,
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=time_limit_s,
            )
        except subprocess.TimeoutExpired:
            raise NotCheckedError(f"{compiler} took over {time_limit_s:g} s. Raise --compile-time-limit.") from None
    if done.returncode == 0 and (size := _bytes_per_device(done.stdout)):
        return Compiled(compiler, size * variant.accelerator.devices_per_chip)
    if too_large := _TOO_LARGE.search(done.stdout):
        message = f"The model does not fit, by {compiler}: {too_large[0]}"
    else:
        message = f"The model did not compile with {compiler} (exit status {done.returncode}): {_reason(done.stdout)}"
    return Compiled(compiler, finding=Finding(severity="error", message=secrets.masked(message)[:_LONGEST_REASON]))


def _bytes_per_device(output: str) -> int | None:
    """Arguments, outputs that do not reuse them, and temporaries; or the compiler's own peak where that is more."""
    analysis = output.rpartition("Memory analysis:")[2].partition("\n")[0]
    sizes = {name: int(size) for name, size in re.findall(r"\b(\w+?)(?:_size)?_in_bytes=(\d+)", analysis)}
    if not sizes.keys() >= {"argument", "output", "alias", "temp"}:
        return None
    return max(sizes["argument"] + sizes["output"] - sizes["alias"] + sizes["temp"], sizes.get("peak_memory", 0))


def _reason(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip()]
    raised = [index for index, line in enumerate(lines) if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return " ".join(lines[raised[-1] :] if raised else lines[-3:]) or "it printed nothing"
