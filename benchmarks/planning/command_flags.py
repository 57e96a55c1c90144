"""A user's command may set a flag variable itself. Its flags become edits, so that later edits apply to them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant, target_of
from runner.workload import Program, Workload
from xla_flags import Edit, FlagError
from xla_flags.named_files import FileReader, mentions_of, named_files
from xla_flags.routing import VARIABLES, Channel, variable_value
from xla_flags.shell import programs
from xla_flags.shell.values import unknown

if TYPE_CHECKING:
    from xla_flags.commands import CommandFlags

_LARGEST_SCRIPT = 2**20
_SET_FOR_EACH_TRIAL = (
    "SLICEBENCH_ROUND",
    "SLICEBENCH_STEPS",
    "SLICEBENCH_PARAMS",
    "SLICEBENCH_MESH",
    "SLICEBENCH_SOURCE",
    "SLICEBENCH_OUTPUT_DIR",
)


class CommandReader:
    """This reads the commands of one plan. It reads each script file once."""

    def __init__(self) -> None:
        self._read_file = cache(_read_file)
        self._commands: dict[object, CommandFlags | None] = {}

    def read(self, settings: Settings) -> CommandFlags | None:
        """Return what the command does with flags, or None if it is a plain program that has no part in them."""
        argv = settings.command
        folder = settings.source.folder if isinstance(settings.source, Source) else "."
        if not argv:
            return None
        shape = (settings.accelerator, settings.slices, settings.framework, _runs_here(settings))
        key = (argv, folder, settings.setup, repr(settings.env_of("trainer")), shape)
        if key not in self._commands:
            self._commands[key] = None
            read_file = partial(self._read_file, folder)
            if _may_set_flags(argv, settings, read_file):
                from xla_flags.commands import CommandFlags

                self._commands[key] = CommandFlags(argv, _known_env(settings), read_file, settings.setup)
        return self._commands[key]


def _may_set_flags(argv: tuple[str, ...], settings: Settings, read_file: FileReader) -> bool:
    if programs.name_of(argv[0]) in (*programs.SHELLS, "env") or programs.is_script_name(argv[0]):
        return True
    if programs.wrapped_position(argv):
        return True
    if "/" in argv[0] and (read_file(PurePosixPath(argv[0])) or "").startswith("#!"):
        return True
    env = {name: value for name, value in settings.env_of("trainer").items() if isinstance(value, str)}
    texts = [file.text for file in named_files(mentions_of(argv, env, PurePosixPath()), read_file)]
    return any(variable in text for text in (*argv, *texts) for variable in VARIABLES)


def variables_of_the_trainer(settings: Settings) -> list[Channel]:
    """Return the flag variables that the trainer's process reads."""
    unread = {"LIBTPU_INIT_ARGS"} if target_of(settings).pathways else set()
    if settings.hardware.platform != "neuron":
        unread.add("NEURON_CC_FLAGS")
    return [variable for variable in VARIABLES if variable not in unread]


def edits_of_command(command: CommandFlags, settings: Settings) -> Iterator[Edit]:
    for variable in variables_of_the_trainer(settings):
        flags = command.own[variable].flags
        if flags:
            scripts = command.scripts_that_set(variable)
            origin = f"the command's {', '.join(scripts)}" if scripts else "the command"
            text = " ".join(as_typed(variable, flag.text) for flag in flags)
            yield Edit("add", text, origin, "trainer", variable, set_by="command")


def warn_of_unread_flags(command: CommandFlags, settings: Settings) -> Iterator[str]:
    for variable in variables_of_the_trainer(settings):
        problem = command.own[variable].problem
        if problem:
            yield f"The command sets {variable} {problem}. So those flags are not checked, and cannot be edited."
    for_libtpu = command.own["LIBTPU_INIT_ARGS"]
    if target_of(settings).pathways and (for_libtpu.flags or not for_libtpu.is_whole):
        yield "The command sets LIBTPU_INIT_ARGS, which Pathways does not read. Use --add-xla-flag for its flags."


def with_edits(variant: Variant, edits: Iterable[Edit]) -> Variant:
    """Return the variant with these edits in place of its own."""
    return variant.model_copy(update={"edits": ()}).edited(edits)


def edits_variable(variant: Variant, variable: Channel) -> bool:
    """Say whether the trainer is to get other flags in the variable than those that its command would give it."""
    own_edits = [edit for edit in variant.edits if edit.set_by == "command" and edit.channel == variable]
    unedited = with_edits(variant, own_edits)
    if _flags_in(variant, variable) != _flags_in(unedited, variable):
        return True
    # The flags that cannot be read may include one that was removed.
    is_unread = variant.command_flags and variant.command_flags.own[variable].problem
    _, usual_variable = target_of(variant.settings).route("xla_any")
    return bool(is_unread and variable == usual_variable and _removes_flags(variant))


def why_shadowed(variant: Variant, variable: Channel) -> str | None:
    """Return a message if the variant's flags in the variable would not reach the trainer as they are."""
    command = variant.command_flags
    if not command or variable not in variables_of_the_trainer(variant.settings):
        return None
    own = command.own[variable]
    if own.problem and not edits_variable(variant, variable):
        return None
    try:
        value = variant.flags.env("trainer").get(variable, "")
    except FlagError:
        return None  # The static checks report this.
    if command.passes_on(variable, value):
        return None

    shadows = "would shadow the flags that are given or removed elsewhere"
    move = f"move its flags to `env.{variable}` in the recipe (for a workload, to --env)"
    scripts = command.scripts_that_set(variable)
    if own.problem:
        return f"The command sets {variable} {own.problem}, so it {shadows}. Export it as plain text, or {move}."
    if own.with_unknown_values:
        names = ", ".join(f"--{flag.name}" for flag in own.with_unknown_values)
        return (
            f"The command sets {variable}, and only running it would tell the value of {names}. So it cannot be "
            f"rewritten, and {shadows}. Write that value out, or {move}, where {{output_dir}} is the trial's folder."
        )
    if scripts:
        return (
            f"{' and '.join(scripts)} sets {variable}, and {shadows}. Have it set only a default, with "
            f'export {variable}="${{{variable}-FLAGS}}", or {move}.'
        )
    return f"The command sets or clears {variable} in a way that {shadows}. Export it as plain text, or {move}."


def shadowed_edits(variant: Variant) -> Iterator[str]:
    """Yield a message for each variable whose edits the command would undo."""
    if not variant.command_flags:
        return
    for variable in VARIABLES:
        if edits_variable(variant, variable) and (message := why_shadowed(variant, variable)):
            yield message


def _removes_flags(variant: Variant) -> bool:
    removals = [edit for edit in variant.edits if edit.action.startswith("remove") and edit.set_by != "model"]
    return any(edit not in variant.flags.skipped for edit in removals)


def _flags_in(variant: Variant, variable: Channel) -> set[str]:
    return {flag.text for flag in variant.flags.flags if flag.role == "trainer" and flag.channel == variable}


def as_typed(variable: Channel, flag: str) -> str:
    """Quote a flag's value where it would otherwise be split when the edit is parsed."""
    return flag if variable == "NEURON_CC_FLAGS" else variable_value("XLA_FLAGS", [flag])


def _known_env(settings: Settings) -> dict[str, str]:
    """Return the variables with which the command starts. Those whose values planning cannot tell are unknown."""
    given = settings.env_of("trainer")
    workload = Workload("", settings.hardware, {"trainer": Program()}, settings.slices, settings.framework)
    ours = workload.trainer_env()
    names = [*_SET_FOR_EACH_TRIAL, *ours, *given]
    if _runs_here(settings):
        names += os.environ  # A local trial inherits these, and they may be secret or differ on a resume.
    env = {name: unknown(f"${name}") for name in names}
    for name, value in {**ours, **given}.items():
        if isinstance(value, str):
            env[name] = value
    return env


def _runs_here(settings: Settings) -> bool:
    return not (settings.cluster.is_named or settings.image)


def _read_file(folder: str, name: PurePosixPath) -> str | None:
    path = Path(folder, name)
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST_SCRIPT:
            return None
        return path.read_text(encoding="utf-8", errors="replace")
    except (OSError, ValueError):
        return None
