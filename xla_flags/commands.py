"""Find the flags that a command gives its program by itself, and whether other flags would get through it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xla_flags.edits import LIST_VALUED
from xla_flags.errors import FlagError
from xla_flags.named_files import FileReader, NamedFile, named_files
from xla_flags.parsing import Flag, split_flags
from xla_flags.routing import VARIABLES, Channel
from xla_flags.shell.interpreter import follow
from xla_flags.shell.programs import SHELLS, name_of
from xla_flags.shell.rewriting import with_values
from xla_flags.shell.state import Environment
from xla_flags.shell.trace import Launch, Trace
from xla_flags.shell.values import is_known, shown, unknown_parts


@dataclass(frozen=True)
class OwnFlags:
    """This is what a command makes of one flag variable, if it starts with that variable unset."""

    flags: tuple[Flag, ...] = ()
    with_unknown_values: tuple[Flag, ...] = ()
    """Only running the command would tell these flags' values, as for `--xla_dump_to=$OUT`."""
    problem: str | None = None
    """This says why the flags cannot be read at all. It follows the words "the command sets the variable"."""

    @property
    def is_whole(self) -> bool:
        return not (self.problem or self.with_unknown_values)


class CommandFlags:
    """This reads one command. Variants that have the same command share it, since it remembers its answers."""

    def __init__(self, argv: Sequence[str], env: Environment, read_file: FileReader, setup: Sequence[str] = ()) -> None:
        self._argv = argv
        self._env = dict(env)
        for variable in VARIABLES:
            self._env[variable] = None
        self._read_file = read_file
        self._setup = setup
        self._passes: dict[tuple[Channel, str], bool] = {}

    @cached_property
    def trace(self) -> Trace:
        return follow(self._argv, self._env, self._read_file, self._setup)

    @cached_property
    def own(self) -> dict[Channel, OwnFlags]:
        return {variable: _own_flags(self.trace, variable) for variable in VARIABLES}

    def is_rewritten_for(self, variable: Channel) -> bool:
        """Say whether the command's text sets the variable, in such a way that other flags can take its place."""
        return self.own[variable].is_whole and with_values(self._argv, {variable: "--x"}) != tuple(self._argv)

    def scripts_that_set(self, variable: Channel) -> list[str]:
        return [path for path, text in self.trace.scripts.items() if re.search(rf"\b{variable}\b", text)]

    @cached_property
    def files_not_followed(self) -> list[NamedFile]:
        """These files are here and the command names them, but what it does with them is not known."""
        return named_files(self.trace.mentions(), self._read_file, self.trace.scripts)

    @property
    def unknown_text(self) -> list[str]:
        """The command exports or runs this text, which could set any variable."""
        trace = self.trace
        programs = {name_of(launch.argv[0]) for launch in trace.launches if not launch.is_utility}
        input_paths = [folder / word for words, folder in trace.inputs for word in words]
        is_input_seen = trace.not_followed or any(map(self._read_file, input_paths))
        if trace.has_shell_on_input and programs <= SHELLS and not is_input_seen:
            return [*trace.unknown_text, "a shell's standard input"]
        return trace.unknown_text

    def passes_on(self, variable: Channel, value: str) -> bool:
        """Say whether the program gets just these flags, when they are in the variable and in the rewritten command."""
        if (variable, value) not in self._passes:
            try:
                self._passes[variable, value] = self._passes_on(variable, value)
            except FlagError:
                self._passes[variable, value] = False
        return self._passes[variable, value]

    def _passes_on(self, variable: Channel, value: str) -> bool:
        own = self.own[variable]
        if own.problem:
            return False
        wanted = _effect(split_flags(value, variable))
        beside_them = _effect(own.with_unknown_values)
        argv = with_values(self._argv, {variable: value}) if own.is_whole else self._argv
        trace = follow(argv, {**self._env, variable: value}, self._read_file, self._setup)
        launches = [launch for launch in trace.launches if not launch.is_utility] or trace.launches
        # Programs that start before the command adds its own flags get the value as it was given.
        values = [launch.env.get(variable) or "" for launch in launches]
        changed = [arrived for arrived in values if arrived != value] or values
        if all(launch.is_utility for launch in launches):
            changed = changed[-1:]
        return all(_effect(split_flags(arrived, variable)) == beside_them | wanted for arrived in changed)


def _own_flags(trace: Trace, variable: Channel) -> OwnFlags:
    problem = _hidden_setting(trace, variable)
    if problem:
        return OwnFlags(problem=problem)
    launches = _main_launches(trace, variable)
    values = [value for launch in launches if (value := launch.env.get(variable))]
    if not values:
        if any(launch.unexported.get(variable) for launch in launches):
            return OwnFlags(problem="without exporting it, so its flags count only if the image sets it too")
        return OwnFlags()
    value = values[-1]
    if any(earlier.strip() not in value for earlier in values):
        return OwnFlags(problem="to different flags for different programs")
    for word in value.split():
        if word.startswith("#"):
            return OwnFlags(problem="to text with a # in it, which starts no comment within quotes")
        if not is_known(word.partition("=")[0]):
            part = unknown_parts(word)[0]
            if part == f"${variable}":
                return OwnFlags(problem="under a condition, or to what only running it would tell")
            return OwnFlags(problem=f"from {part}, which only running it would tell")
    try:
        flags = split_flags(value, variable)
    except FlagError as error:
        return OwnFlags(problem=f"to flags that cannot be read ({shown(str(error)).rstrip('.')})")
    known = tuple(flag for flag in flags if is_known(flag.text))
    return OwnFlags(known, tuple(flag for flag in flags if not is_known(flag.text)))


def _hidden_setting(trace: Trace, variable: Channel) -> str | None:
    """Look for the variable in the places where it may be set without the interpreter's knowledge."""
    assignment = re.compile(rf"(?<![\w${{]){variable}\+?=")
    if any(assignment.search(text) or _sets_in_python(text, variable) for text in trace.not_followed):
        return "in shell text that cannot be followed"
    for launch in trace.launches:
        if launch.is_utility:
            continue
        for argument in launch.argv:
            is_python = "environ" in argument or "getenv" in argument
            if _sets_in_python(argument, variable) or (assignment.search(argument) and not is_python):
                return f"in the arguments of {shown(launch.argv[0])[:40]}"
    return None


def _sets_in_python(code: str, variable: Channel) -> bool:
    name = rf"""\\?['"]{variable}\\?['"]"""
    return bool(re.search(rf"environ\[{name}\]\s*\+?=(?!=)|(putenv|environ\.pop)\({name}", code))


def _main_launches(trace: Trace, variable: Channel) -> Sequence[Launch]:
    """Return the launches that may be the trainer. Of utilities alone, that is the last one that has the variable."""
    main = [launch for launch in trace.launches if not launch.is_utility]
    with_variable = [launch for launch in trace.launches if launch.env.get(variable)]
    return main or with_variable[-1:] or trace.launches[-1:]


def _effect(flags: Sequence[Flag]) -> dict[str, frozenset[str | None]]:
    """Return the value with which each flag ends. The last one wins, but those of a list-valued flag add up."""
    effect: dict[str, frozenset[str | None]] = {}
    for flag in flags:
        if flag.name in LIST_VALUED:
            effect[flag.name] = effect.get(flag.name, frozenset()).union((flag.value or "").split(","))
        else:
            effect[flag.name] = frozenset([flag.value])
    return effect
