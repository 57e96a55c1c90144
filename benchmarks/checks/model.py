"""Compile a variant's own model for chips that are not here, and read its memory."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.checks.static import Finding
from benchmarks.checks.unchecked import Unchecked
from benchmarks.planning.hiding import with_secrets
from benchmarks.planning.trials import filled_in
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import TrialContext
from benchmarks.trainers.registry import trainer_of
from xla_flags.compilers import InstallError, Libtpu, NotCheckedError, compile_environment, find_libtpu
from xla_flags.compilers.hlo import CompileFlags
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
    """Compile the variant's model, and return its memory or why it did not compile.

    `python` must have the trainer installed. `python_for` gives the default.
    """
    try:
        return _compile(variant, secrets, libtpu, python_for(variant, python), time_limit_s)
    except (NotCheckedError, OSError) as error:
        finding = Finding(severity="error", message=f"The model was not compiled: {error}")
        if isinstance(error, InstallError):
            return Compiled(finding=finding, unchecked=Unchecked("the model's compile", str(error), finding))
        return Compiled(finding=finding)


def python_for(variant: Variant, choice: str | None = None) -> Python:
    """Return the chosen Python, else the recipe's if this machine has that, else the one that runs slicebench."""
    of_the_recipe = variant.settings.python
    if not choice and of_the_recipe and shutil.which(of_the_recipe):
        choice = of_the_recipe
    return find_python(choice or None)


def compile_flags(variant: Variant) -> CompileFlags:
    """Return the flags of the process that compiles. On the CPU, that one process has all the devices."""
    flags = [flag for flag in variant.flags.flags if flag.role in ("trainer", "proxy")]
    for_libtpu = [flag.text for flag in flags if flag.channel != "XLA_FLAGS"]
    for_xla = [flag.text for flag in flags if flag.channel == "XLA_FLAGS"]
    if variant.accelerator.platform != "tpu":
        for_xla.append(f"--xla_force_host_platform_device_count={variant.devices}")
    return CompileFlags(tuple(for_libtpu), tuple(for_xla))


def compile_program_of(variant: Variant, scratch: str, secrets: Secrets) -> tuple[Sequence[str], dict[str, str]]:
    """Return the arguments for Python, and the variables, with which the trainer compiles its step."""
    params = {key: filled_in(value, scratch, secrets) for key, value in variant.settings.params.items()}
    context = TrialContext("compile", scratch, local=True, params=params)
    program = trainer_of(variant).compile_program(variant, context)
    variables = {name: value for name, value in program.env.items() if isinstance(value, str)}
    return program.argv[1:], variables


def _compile(variant: Variant, secrets: Secrets, choice: str | None, python: Python, time_limit_s: float) -> Compiled:
    obstacle = trainer_of(variant).why_not_compilable(variant, python)
    if obstacle:
        raise NotCheckedError(obstacle)
    if variant.accelerator.platform == "tpu":
        libtpu = find_libtpu(choice, python=python.executable)
        compiler = str(libtpu)
    else:
        libtpu = None
        compiler = f"jaxlib {python.required('jaxlib').version}"
    try:
        done = _run_compiler(with_secrets(variant, secrets), secrets, libtpu, python, time_limit_s)
    except subprocess.TimeoutExpired:
        raise NotCheckedError(f"{compiler} took over {time_limit_s:g} s. Raise --compile-time-limit.") from None
    bytes_per_device = _bytes_per_device(done.stdout)
    if done.returncode == 0 and bytes_per_device:
        return Compiled(compiler, bytes_per_device * variant.accelerator.devices_per_chip)
    too_large = _TOO_LARGE.search(done.stdout)
    if too_large:
        message = f"The model does not fit, by {compiler}: {too_large[0]}"
    else:
        message = f"The model did not compile with {compiler} (exit status {done.returncode}): {_reason(done.stdout)}"
    return Compiled(compiler, finding=Finding(severity="error", message=secrets.masked(message)[:_LONGEST_REASON]))


def _run_compiler(
    variant: Variant, secrets: Secrets, libtpu: Libtpu | None, python: Python, time_limit_s: float
) -> subprocess.CompletedProcess[str]:
    flags = compile_flags(variant)
    with compile_environment(libtpu, flags.libtpu, flags.xla) as environment:
        scratch = environment["TPU_LOG_DIR"]
        arguments, variables = compile_program_of(variant, scratch, secrets)
        return subprocess.run(
            [python.executable, *arguments],
            env=environment | variables,
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=time_limit_s,
        )


def _bytes_per_device(output: str) -> int | None:
    """Add up arguments, outputs that do not reuse them, and temporaries. The compiler's peak counts if it is more."""
    analysis = output.rpartition("Memory analysis:")[2].partition("\n")[0]
    sizes = {name: int(size) for name, size in re.findall(r"\b(\w+?)(?:_size)?_in_bytes=(\d+)", analysis)}
    if not sizes.keys() >= {"argument", "output", "alias", "temp"}:
        return None
    total = sizes["argument"] + sizes["output"] - sizes["alias"] + sizes["temp"]
    return max(total, sizes.get("peak_memory", 0))


def _reason(output: str) -> str:
    """Return the output from its last exception on, or else its last three lines."""
    lines = [line for line in output.splitlines() if line.strip()]
    start = -3
    for index, line in enumerate(lines):
        if re.match(r"[\w.]*(Error|Exception)\b", line):
            start = index
    return " ".join(lines[start:]) or "it printed nothing"
