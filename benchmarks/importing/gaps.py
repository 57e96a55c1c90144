"""Take the values that cannot be known out of a draft, and name what the user must give for each."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.importing.draft import Draft
from benchmarks.importing.variables import Variables, as_shell_word, gaps_in
from benchmarks.record import Record
from benchmarks.spec.secrets_in_text import PLACEHOLDER_START
from benchmarks.trainers.base import OUTPUT_DIR
from xla_flags.shell.syntax import descendants, parse
from xla_flags.shell.values import GAP, shown, unknown, without_blanks

_SHELL_TEXT_KEYS = ("command", "setup", "after")
_GIVEN_AT_RUN_TIME = ("image", "output_dir", "cluster.name", "cluster.project", "cluster.zone")
"""The site's config file often has these, and a run says what it does without them."""
_NAMES_AN_OUTPUT = re.compile("(output|artifact)s?_(dir|path)", re.IGNORECASE)
_OUTPUT_VARIABLE = "SLICEBENCH_OUTPUT_DIR"
_TRIALS_FOLDER = unknown(f"${_OUTPUT_VARIABLE}")


class Missing(Record):
    """A value that the launch does not give."""

    key: str
    """The recipe key or the flag that lacks it. Text that could be any arguments is named as the launch has it."""
    variables: tuple[str, ...] = ()
    """A --var for each of these would give it."""
    is_needed: bool = True
    """A real run is refused without it."""
    explanation: str = ""


def settle_names(draft: Draft, default_name: str) -> None:
    """Replace the launch's own name where it is not known. Such a name, with a date in it, is new for each launch."""
    name = draft.keys.pop("name", "")
    if not GAP.search(name):
        draft.set("name", name)
        return
    output_dir = draft.keys.get("output_dir", "").rstrip("/")
    own_folder = f"{output_dir}/{name}"
    replaced = []

    def settled(text: str, trials_folder: str) -> str:
        if output_dir:
            text = text.replace(own_folder, trials_folder)
        if name in text:
            replaced.append(text)
        return text.replace(name, default_name)

    for key in ("env", "params", *_SHELL_TEXT_KEYS, "xla_flags"):
        folder = _TRIALS_FOLDER if key in _SHELL_TEXT_KEYS else OUTPUT_DIR
        if key in draft.keys:
            draft.keys[key] = _with_texts(draft.keys[key], partial(settled, trials_folder=folder))
    if replaced:
        draft.note(f"the workload's name is not known, so `{default_name}` stands where the launch uses it.")


def _with_texts(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, str):
        return change(data)
    if isinstance(data, dict):
        return {key: _with_texts(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [_with_texts(value, change) for value in data]
    return data


def take_out_gaps(draft: Draft, variables: Variables) -> list[Missing]:
    """Leave no gap in the draft's keys, and return what is missing."""
    return _GapRemover(draft, variables).remove()


class _GapRemover:
    def __init__(self, draft: Draft, variables: Variables) -> None:
        self._draft = draft
        self._variables = variables
        self._missing: dict[str, Missing] = {}

    def remove(self) -> list[Missing]:
        keys = self._draft.keys
        for key in ("env", "role_env", "params"):
            if key in keys:
                keys[key] = _with_texts(keys[key], self._with_secrets)
        for key in ("env", "params"):
            _point_outputs_to_the_trial(keys.get(key, {}), keys.get("output_dir", ""))
        self._leave_out_idle_variables(keys.get("env", {}))
        if "after" in keys:
            keys["after"] = [command for command in keys["after"] if self._can_run_afterwards(command)]
        if _texts_with_gaps(keys.get("command")) and keys["command"][:2] != ["bash", "-c"]:
            words = [as_shell_word(word) for word in keys["command"]]
            keys["command"] = [
                "bash",
                "-c",
                "exec " + " ".join(words[:3]) + "".join(f" \\\n  {word}" for word in words[3:]),
            ]
        for key in _SHELL_TEXT_KEYS:
            if key in keys:
                keys[key] = _with_texts(keys[key], self._with_variables)
        self._remove_from(keys, "")
        for key, value in self._draft.left_open.items():
            if key.startswith("env.") and self._variables.secret_for(value):
                self._draft.set(key, self._with_secrets(value))
            else:
                self._record(key, value)
        for key, explanation in self._draft.needs.items():
            self._missing.setdefault(key, Missing(key=key, explanation=explanation))
        return list(self._missing.values())

    def _with_secrets(self, text: str) -> str:
        """A secret that the script takes from its user's shell is taken from there by each run too."""

        def reference(gap: re.Match[str]) -> str:
            name = self._variables.secret_for(gap[0])
            return f"{PLACEHOLDER_START}{name}}}" if name else gap[0]

        return GAP.sub(reference, text)

    def _leave_out_idle_variables(self, env: dict[str, Any]) -> None:
        """A run may do without a variable that the script leaves empty, or that only says where artifacts go."""
        for name, value in list(env.items()):
            if isinstance(value, str) and GAP.search(value) and (not without_blanks(value) or "ARTIFACT" in name):
                del env[name]
                self._record(f"env.{name}", value, is_needed=False)

    def _can_run_afterwards(self, command: str) -> bool:
        """What comes after the trainer changes no measurement, so it holds up no run."""
        gaps = [gap for gap in gaps_in(command) if gap != _TRIALS_FOLDER and not self._variables.secret_for(gap)]
        if gaps:
            options = " ".join(f"--var {name}=VALUE" for name in self._names_for("".join(gaps)))
            self._draft.warn(
                f"`{shown(command.splitlines()[-1])[:80]}` is left out of `after`. It needs {options or 'a value'}."
            )
        return not gaps

    def _with_variables(self, text: str) -> str:
        """Have shell text take each gap from a variable, which the recipe's `env` must then give."""
        if not GAP.search(text):
            return text
        script = parse(text)
        quoted = [(node.start_byte, node.end_byte) for node in descendants(script.root) if node.type == "raw_string"]

        def expansion(gap: re.Match[str]) -> str:
            name = self._variable_for(gap[0])
            position = len(text[: gap.start()].encode())
            if any(start < position < end for start, end in quoted):
                return f"""'"${{{name}}}"'"""
            return f"${{{name}}}"

        return GAP.sub(expansion, text)

    def _variable_for(self, gap: str) -> str:
        name = self._variables.name_for(gap)
        if name == _OUTPUT_VARIABLE:
            return name
        if name and self._variables.secret_for(gap):
            self._draft.set(f"env.{name}", f"{PLACEHOLDER_START}{name}}}")
            return name
        if not (name and name.isidentifier()):
            name = "VALUE_OF_" + re.sub(r"\W+", "_", shown(gap).split()[0], flags=re.ASCII).strip("_").upper()
        self._missing.pop(f"env.{name}", None)
        self._record(f"env.{name}", gap)
        return name

    def _remove_from(self, keys: dict[str, Any], prefix: str) -> None:
        for key, value in list(keys.items()):
            if gap := GAP.search(key):
                del keys[key]
                self._record(shown(gap[0]), key)
            elif isinstance(value, dict) and not prefix.endswith(("params.", "env.")):
                self._remove_from(value, f"{prefix}{key}.")
            elif texts := _texts_with_gaps(value):
                del keys[key]
                self._record(prefix + key, " ".join(texts))

    def _record(self, key: str, value: str, is_needed: bool = True) -> None:
        if key.startswith(("$", "`")):
            key = "$" + next(iter(self._names_for(value)), _brief(key).lstrip("$"))
        names = self._names_for(value)
        sources = " and ".join(dict.fromkeys(_brief(shown(gap)) for gap in gaps_in(value)))
        explanation = f"The launch has {sources} there, whose value is not known."
        if names:
            explanation += f" Importing it again with {' '.join(f'--var {name}=VALUE' for name in names)} gives it."
        is_needed = is_needed and key not in _GIVEN_AT_RUN_TIME
        self._missing.setdefault(key, Missing(key=key, variables=names, is_needed=is_needed, explanation=explanation))

    def _names_for(self, value: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(self._variables.name_for, gaps_in(value)))))


def _point_outputs_to_the_trial(settings: dict[str, Any], output_dir: str) -> None:
    """Where the output folder is not known, another setting for outputs that has no value gets the trial's folder."""
    if not GAP.search(output_dir):
        return
    for name, value in settings.items():
        if isinstance(value, str) and GAP.fullmatch(value) and _NAMES_AN_OUTPUT.search(name):
            settings[name] = OUTPUT_DIR


def _texts_with_gaps(data: Any) -> list[str]:
    if isinstance(data, dict):
        return _texts_with_gaps([*data, *data.values()])
    if isinstance(data, list):
        return [text for item in data for text in _texts_with_gaps(item)]
    return [data] if isinstance(data, str) and GAP.search(data) else []


def _brief(source: str) -> str:
    """Shorten a command to its program, since its arguments may hold a secret."""
    if source.startswith(("$(", "`")) and not source.startswith("$(("):
        program, *arguments = source.strip("$(`) ").split() or [""]
        return f"$({program} ...)" if arguments else f"$({program})"
    return source
