"""Sort what a command does around its trainer: variables become `env`, and the rest `setup` and `after`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.importing.draft import Draft
from benchmarks.importing.scripts import CHATTER
from benchmarks.importing.variables import HOST_VARIABLES, Variables, as_shell_word, gaps_in, plain_variable
from xla_flags.routing import VARIABLES
from xla_flags.shell.programs import name_of
from xla_flags.shell.steps import Step
from xla_flags.shell.trace import Launch
from xla_flags.shell.values import BREAK, shown, unknown, without_blanks

_JOINS_STREAMS = re.compile(r"\d?>& ?\d")
_TO_A_FILE = re.compile(r"[&\d]?>>?\s*(\S+)")
_UPLOADERS = {"gsutil", "gcloud", "cp", "mv"}
_WORKING_FOLDER = unknown("$PWD")
_ARGUMENT = re.compile(r"\$\{?([1-9])")


class NotAsData(Exception):
    """Taking the command apart would change it. The argument, if there is one, says why."""


class Chores:
    def __init__(self, steps: Sequence[Step], draft: Draft, variables: Variables) -> None:
        self._steps = steps
        self._draft = draft
        self._variables = variables
        self._outer_gaps = set(gaps_in(f"{draft.command} {' '.join(map(str, draft.keys.get('env', {}).values()))}"))
        self._assigned = {name for step in steps for name in step.changed}
        self._notes: list[str] = []
        self._warnings: list[str] = []
        self._left_open: dict[str, str] = {}

    def tell(self) -> None:
        """Pass on what was found. That waits until it is sure that the command is taken apart."""
        self._draft.notes += self._notes
        self._draft.warnings += self._warnings
        self._draft.left_open |= self._left_open

    def is_known_on_the_host(self, gap: str) -> bool:
        """Say whether the host's own shell would fill the gap. The user must fill any other."""
        if gap in self._outer_gaps or not without_blanks(gap):
            return False
        name = plain_variable(gap)
        return bool(self._draft.tool) or name is None or name in HOST_VARIABLES or name in self._assigned

    def from_the_working_folder(self, word: str) -> str:
        """Make a path below $PWD a relative one, which means the same if the command never changes its folder."""
        if _WORKING_FOLDER in self._outer_gaps or any(step.changes_folder for step in self._steps):
            return word
        return re.sub(f"(^|=){_WORKING_FOLDER}/", r"\1", word)

    def obstacle_in(self, step: Step, trainer: Launch) -> str | None:
        """Say what else the trainer's own step does, which would be lost if only the trainer were started."""
        others = [name_of(shown(launch.argv[0])) for launch in step.trace.launches if launch is not trainer]
        others = [program for program in others if program not in CHATTER and program not in ("tee", "false")]
        if others:
            return f"{others[0]} runs in the same statement as the trainer"
        if step.changes_folder or trainer.folder != step.before.folder:
            return "the statement that starts the trainer also changes the folder"
        for redirection in step.redirections:
            if not (_JOINS_STREAMS.fullmatch(redirection) or _TO_A_FILE.fullmatch(redirection)):
                return "the trainer's input is redirected"
        return None

    def keys_around(self, step: Step, trainer: Launch) -> dict[str, Any]:
        """Return `env`, `setup` and `after` for the trainer that this step starts."""
        position = next(index for index, other in enumerate(self._steps) if other is step)
        env = {}
        set_on_the_host = set()
        for name, value in trainer.env.items():
            if value is None or not name.isidentifier():
                continue
            if name not in VARIABLES and self._depends_on_the_host(value):
                set_on_the_host.add(name)
            else:
                env[name] = value.replace(BREAK, " ")
        if any(trainer.env[name] != step.before.variables.get(name) for name in set_on_the_host):
            raise NotAsData("the statement that starts the trainer sets a variable that only the host can work out")

        log_files = _log_files(step)
        later = [other for other in self._steps[position + 1 :] if not _only_uploads(other, log_files)]
        self._note_log_files(log_files, was_uploaded=len(later) < len(self._steps) - position - 1)
        keys: dict[str, Any] = {"env": env}
        _refuse_other_values(self._steps[:position], env)
        keys["setup"] = self._commands(self._steps[:position], env, set_on_the_host)
        keys["after"] = self._commands_after(later, env)
        self._tell_of_chores(self._steps[:position], later, keys)
        return {key: value for key, value in keys.items() if value}

    def _depends_on_the_host(self, value: str) -> bool:
        return value.startswith("~") or any(map(self.is_known_on_the_host, gaps_in(value)))

    def _commands(self, steps: Sequence[Step], env: Mapping[str, str], wanted: set[str]) -> list[str]:
        """Return the steps that must still run on the host. `wanted` are the variables that they must set."""
        wanted = set(wanted)
        texts: list[str] = []
        shares_a_shell = False
        for step in reversed(steps):
            is_called = step.function and any(re.search(rf"\b{re.escape(step.function)}\b", text) for text in texts)
            if not (is_called or _has_an_effect(step) or step.changed & wanted):
                continue
            if step.changed & set(VARIABLES):
                raise NotAsData("it sets compiler flags in a statement that does other work too")
            lines = self._assignments_for(step, env, wanted)
            shares_a_shell |= bool(is_called or step.changed - step.after.exported)
            texts.append("\n".join([*lines, step.source]))
        texts.reverse()
        # Each entry of `setup` has a shell of its own, and passes on only its exports and its folder.
        return ["\n".join(texts)] if shares_a_shell else texts

    def _commands_after(self, steps: Sequence[Step], env: Mapping[str, str]) -> list[str]:
        """An entry of `after` passes nothing on, so steps that export or change the folder share one with the rest."""
        if not any(map(_has_an_effect, steps)):
            return []
        exported = {name for step in steps for name in step.changed & step.after.exported}
        commands = self._commands(steps, env, exported)
        if exported or any(step.changes_folder for step in steps):
            return ["\n".join(commands)]
        return commands

    def _assignments_for(self, step: Step, env: Mapping[str, str], wanted: set[str]) -> list[str]:
        """Return the lines that give a step its variables. Those that an earlier step must set go to `wanted`."""
        lines = self._arguments_for(step.source) if not step.function else []
        for name in sorted(step.used):
            value = step.before.variables.get(name)
            if value is None:
                self._need_if_unset(name, step, self._left_open)
            elif self._depends_on_the_host(value) or BREAK in value:
                wanted.add(name)
            elif name not in env:
                lines.append(f"{name}={as_shell_word(value)}")
            elif env[name] != value:
                raise NotAsData(f"it gives {name} different values for different programs")
        return lines

    def _need_if_unset(self, name: str, step: Step, left_open: dict[str, str]) -> None:
        has_no_default = re.search(rf"\$({name}\b|\{{{name}\b(?!:?[-=+]))", step.source)
        is_optional = name in step.changed or name in self._variables.taken_as_unset
        if has_no_default and not is_optional and not self._draft.tool:
            left_open[f"env.{name}"] = unknown(f"${name}")

    def _arguments_for(self, text: str) -> list[str]:
        """Return a line that sets the script's own arguments, if the text uses them."""
        numbers = _ARGUMENT.findall(re.sub(r"'[^']*'", "", text))
        if not numbers or self._draft.tool:
            return []
        names = [str(number) for number in range(1, int(max(numbers)) + 1)]
        values = [self._variables.values.get(name, unknown(f"${name}")) for name in names]
        return [" ".join(["set --", *map(as_shell_word, values)])]

    def whole_text(self, text: str) -> str:
        """Return the command as it is, after the values that the user gave for it."""
        given = self._steps[0].before.given if self._steps else None
        if not given:
            return text
        lines = [f"{name}={as_shell_word(value)}" for name, value in given.values.items() if name in given.read]
        lines = [line for line in lines if not line[0].isdigit()]
        if any(name.isdigit() and name != "0" for name in given.read) and not any(s.function for s in self._steps):
            lines += self._arguments_for(text)
        for step in self._steps:
            for name in sorted(step.used - step.before.variables.keys()):
                self._need_if_unset(name, step, self._draft.left_open)
        for name, value in given.assigned.items():
            if name in given.read and not without_blanks(value) and value and plain_variable(value) == name:
                self._draft.warn(f"the script leaves {name} empty. Give it with --var {name}=VALUE.")
        return "\n".join([*lines, re.sub(r"\A#!.*\n", "", text).strip()])

    def given_assignments(self) -> dict[str, str]:
        """Return the values that take the place of the script's own assignments."""
        given = self._steps[0].before.given if self._steps else None
        if not given:
            return {}
        return {name: given.assigned[name] for name in given.values if name in given.assigned}

    def _note_log_files(self, log_files: Sequence[str], was_uploaded: bool) -> None:
        if log_files:
            upload = " and its upload are" if was_uploaded else " is"
            self._notes.append(
                f"the copy of the log in {shown(log_files[0])}{upload} left out, since slicebench stores each log."
            )

    def _tell_of_chores(self, earlier: Sequence[Step], later: Sequence[Step], keys: Mapping[str, Any]) -> None:
        if keys["setup"]:
            self._notes.append("what runs before the trainer is in `setup`, and runs in every trial.")
        if keys["after"]:
            self._notes.append("what runs after the trainer is in `after`, and also runs if the trainer fails.")
        for step in earlier:
            for script in step.trace.unread_scripts:
                self._warnings.append(f"{script} was not read. If it sets compiler flags, move them to `xla_flags`.")
            for name in step.changed.intersection(VARIABLES) - step.before.variables.keys():
                if self._draft.tool and re.search(rf"\$\{{?{name}\b|{name}\+=", step.source):
                    self._warnings.append(
                        f"the command builds on the image's own {name}, which a run replaces. If the image sets "
                        "flags there, add them to `xla_flags`."
                    )
            if step.trace.unknown_text and not _has_an_effect(step):
                self._notes.append("the variables that the script exports from its own arguments are left out.")
        for step in later:
            stray = [name for name in step.changed if name.islower() and not step.trace.launches]
            if stray:
                self._warnings.append(
                    f"{stray[0]} is set after the trainer's command has ended, and is left out. If it is a param, a "
                    "backslash is missing before it, or a comment cuts the command there."
                )


def _has_an_effect(step: Step) -> bool:
    """Say whether the step does more than print, and set variables to values that are known."""
    trace = step.trace
    runs_a_program = any(name_of(launch.argv[0]) not in CHATTER for launch in trace.launches)
    only_assigns = re.match(r"(export\s+|readonly\s+|declare\s+(-\w+\s+)?)?\w+\+?=(\"?\$\(|`)", step.source)
    writes = any(
        not (_JOINS_STREAMS.fullmatch(text) or text.endswith("/dev/null")) for text in step.redirections if ">" in text
    )
    unsets = any(step.after.variables.get(name, "") is None for name in step.changed - set(VARIABLES))
    runs_unknown_text = bool(trace.unknown_text) and step.source.startswith(("eval", "export"))
    return bool(
        (runs_a_program and not (only_assigns and step.changed))
        or writes
        or unsets
        or runs_unknown_text
        or step.changes_folder
        or trace.unread_scripts
    )


def _refuse_other_values(steps: Sequence[Step], env: Mapping[str, str]) -> None:
    """Every program of `setup` gets the trainer's variables, so none may have had another value."""
    for step in steps:
        if all(launch.is_utility for launch in step.trace.launches):
            continue
        for name in sorted(step.before.exported & env.keys()):
            if (step.before.variables.get(name) or "").replace(BREAK, " ") != env[name]:
                raise NotAsData(f"it gives {name} different values for different programs")


def _log_files(step: Step) -> list[str]:
    files = []
    for launch in step.trace.launches:
        if name_of(launch.argv[0]) == "tee":
            files += [word for word in launch.argv[1:] if not word.startswith("-")]
    for redirection in step.redirections:
        if (found := _TO_A_FILE.fullmatch(redirection)) and not _JOINS_STREAMS.fullmatch(redirection):
            files.append(found[1].strip("\"'"))
    return files


def _only_uploads(step: Step, log_files: Sequence[str]) -> bool:
    launches = [launch for launch in step.trace.launches if name_of(launch.argv[0]) not in CHATTER]
    if len(launches) != 1 or name_of(launches[0].argv[0]) not in _UPLOADERS:
        return False
    return len(launches[0].argv) > 2 and launches[0].argv[-2] in log_files
