"""Find which flags change a trainer's optimised HLO, with no chips. This says where to look first, and proves nothing.

A flag can change the speed and leave the HLO as it is, as optimisation level 0 does.
"""

from collections.abc import Sequence

from benchmarks.checks.model import compile_flags, compile_program_of, python_for
from benchmarks.checks.which_compiler import Chooser
from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.planning.hiding import with_secrets
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.text import counted
from benchmarks.trainers.registry import trainer_of
from xla_flags import FlagError
from xla_flags.compilers import Libtpu, NotCheckedError, find_libtpu
from xla_flags.compilers.hlo import CompileFlags, HloCompiler, hlo_compiler
from xla_flags.compilers.pythons import Python

TIME_LIMIT_S = 600
"""This covers the lowering and all the compiles together."""

_NOT_KNOWN = "It is not known which flags change the program."


def changes_of_program(
    full: Variant, others: Sequence[Variant], libtpu: str | None, store: str | None, listener: Listener
) -> dict[str, bool | None]:
    """Say for each of `others`, by name, whether its optimised HLO differs from that of `full`. None means unknown.

    The others must differ from `full` in their flags alone. The answer is empty if the trainer cannot be compiled with
    no chips, or if the compiler is not to be had. `libtpu` and `store` choose the compiler as they do for a check.
    """
    if not others or not trainer_of(full).compiles_without_chips(full):
        return {}
    try:
        python = _python_with_trainer(full)
        listener.say(
            f"Compiling the training step with {counted(len(others) + 1, 'set')} of flags and no chips, to see which "
            f"flags change it. This stops after {TIME_LIMIT_S / 60:g} minutes."
        )
        library = _libtpu_for(full, python, libtpu, store)
    except (NotCheckedError, FlagError, InputError, OSError) as error:
        listener.note(f"{_NOT_KNOWN} {error}")
        return {}

    secrets = Secrets(needed=False)
    try:
        with hlo_compiler(python.executable, library, TIME_LIMIT_S) as compiler:
            changes = _compared(compiler, full, others, secrets)
    except (NotCheckedError, FlagError, InputError, OSError) as error:
        reason = secrets.masked(str(error))
        listener.note(f"{_NOT_KNOWN} Compiling the training step with all of them did not work: {reason}")
        return dict.fromkeys(other.name for other in others)
    if compiler.ran_out_of_time:
        unknown = sum(change is None for change in changes.values())
        listener.note(f"The time for compiling ran out, with no answer for {counted(unknown, 'set')} of flags.")
    return changes


def _python_with_trainer(variant: Variant) -> Python:
    python = python_for(variant)
    obstacle = trainer_of(variant).why_not_compilable(variant, python)
    if obstacle:
        raise NotCheckedError(obstacle)
    python.required("jaxlib")
    return python


def _libtpu_for(variant: Variant, python: Python, libtpu: str | None, store: str | None) -> Libtpu | None:
    if variant.accelerator.platform != "tpu":
        return None
    return find_libtpu(Chooser(libtpu, store).choice(variant).libtpu, python=python.executable)


def _compared(
    compiler: HloCompiler, full: Variant, others: Sequence[Variant], secrets: Secrets
) -> dict[str, bool | None]:
    full = with_secrets(full, secrets)
    arguments, variables = compile_program_of(full, str(compiler.scratch), secrets)
    compiler.lower(arguments, variables, compile_flags(full))

    all_flags = _flags_in_the_process(full)
    flags_by_name = {other.name: _flags_in_the_process(with_secrets(other, secrets)) for other in others}
    digests = compiler.digests(all_flags, list(flags_by_name.values()))
    changes: dict[str, bool | None] = dict.fromkeys(flags_by_name)
    for name, flags in flags_by_name.items():
        if flags in digests:
            changes[name] = digests[flags] != digests[all_flags]
    return changes


def _flags_in_the_process(variant: Variant) -> CompileFlags:
    """Add the flags that the trainer would set by itself, since its code runs only for the lowering."""
    flags = compile_flags(variant)
    given = {flag.partition("=")[0] for flag in (*flags.libtpu, *flags.xla)}
    own = [flag for flag in trainer_of(variant).own_flags(variant.settings) if flag.partition("=")[0] not in given]
    if variant.accelerator.platform == "tpu":
        return CompileFlags((*flags.libtpu, *own), flags.xla)
    return CompileFlags(flags.libtpu, (*flags.xla, *own))
