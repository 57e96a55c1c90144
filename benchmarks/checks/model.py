"""Compile a variant's own model for chips that are not here, and read its memory."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from benchmarks.checks.static import Finding
from benchmarks.checks.unchecked import Unchecked
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import TrialContext, filled_in
from benchmarks.trainers.registry import trainer_of
from xla_flags.compilers import InstallError, NotCheckedError, compile_environment, find_libtpu
from xla_flags.compilers.pythons import Python, find_python

TIME_LIMIT_S = 1800

_TOO_LARGE = re.compile(r"RESOURCE_EXHAUSTED.*")
_LONGEST_REASON = 600
# Pathways and Google's monitoring need servers, which a compile has no use for.
_MAXTEXT_ALONE = dict.fromkeys(
    ("enable_single_controller", "enable_pathways_goodput", "enable_goodput_recording", "monitor_goodput"), False
)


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
    _require_compilable(variant, python)
    on_tpu = variant.accelerator.platform == "tpu"
    libtpu = find_libtpu(choice, python=python.executable) if on_tpu else None
    compiler = str(libtpu or f"jaxlib {python.required('jaxlib').version}")
    flags = [it for it in variant.flags.flags if it.role in ("trainer", "proxy")]
    for_xla = [it.text for it in flags if it.channel == "XLA_FLAGS"]
    for_xla += [] if on_tpu else [f"--xla_force_host_platform_device_count={variant.devices}"]
    with compile_environment(libtpu, [it.text for it in flags if it.channel != "XLA_FLAGS"], for_xla) as environment:
        scratch = environment["TPU_LOG_DIR"]
        try:
            done = subprocess.run(
                [python.executable, *_arguments(variant, secrets, scratch)],
                env=environment,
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


def _require_compilable(variant: Variant, python: Python) -> None:
    trainer, accelerator = variant.settings.trainer, variant.accelerator
    if trainer not in ("builtin", "maxtext"):
        raise NotCheckedError(f"--compile knows the builtin trainer and MaxText, not `trainer: {trainer}`.")
    if not (accelerator.platform == "tpu" and accelerator.chip) and (trainer, accelerator.platform) != (
        "builtin",
        "cpu",
    ):
        raise NotCheckedError(f"{trainer} cannot be compiled for {accelerator.name} without its chips.")
    if trainer == "maxtext" and variant.settings.source:
        raise NotCheckedError("--compile uses an installed MaxText, not `source`. Install it, and --set source=null.")
    if trainer == "maxtext" and python.package("maxtext") is None:
        raise NotCheckedError(f"{python.executable} has no MaxText. Give a Python that has it with --python.")


def _arguments(variant: Variant, secrets: Secrets, scratch: str) -> list[str]:
    settings, accelerator = variant.settings, variant.accelerator
    generation = accelerator.name.partition("-")[0].replace("v5litepod", "v5e")
    params = {key: filled_in(value, scratch, secrets) for key, value in settings.params.items()}
    if settings.trainer == "maxtext":
        count = accelerator.name.partition("-")[2]
        if "x" in count:  # MaxText names slices by their count, which for these generations is of cores
            count = str(accelerator.chips * (1 if generation in ("v5e", "v6e") else 2))
        params |= {**_MAXTEXT_ALONE, "base_output_directory": scratch, "compile_topology": f"{generation}-{count}"}
        params["compile_topology_num_slices"] = settings.slices
    _, *arguments = trainer_of(variant).program(variant, TrialContext("compile", scratch, True, params)).argv
    if settings.trainer == "builtin":
        return [*arguments, f"{generation}:{accelerator.topology}" if accelerator.chip else "cpu", str(settings.slices)]
    module, base_config = settings.maxtext.module, settings.maxtext.base_config
    replaced = {module: f"{module.rpartition('.')[0]}.train_compile"}
    if base_config:
        replaced[base_config] = str(Path(base_config).absolute())
    return [replaced.get(argument, argument) for argument in arguments]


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
