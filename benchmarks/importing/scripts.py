"""Find the launch in a shell script or a pasted command line."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from benchmarks.errors import InputError
from benchmarks.importing.benchmark_runner import read_benchmark_runner
from benchmarks.importing.draft import Draft
from benchmarks.importing.gcluster import read_gcluster
from benchmarks.importing.variables import TO_FILL_IN, Variables, gap_to_fill_in
from benchmarks.importing.xpk import VERBS, read_xpk
from benchmarks.spec.files import read_text
from xla_flags.named_files import FileReader
from xla_flags.routing import VARIABLES
from xla_flags.shell.interpreter import Shell
from xla_flags.shell.programs import name_of
from xla_flags.shell.state import State
from xla_flags.shell.syntax import parse
from xla_flags.shell.trace import Launch, Trace
from xla_flags.shell.values import GAP, shown, without_blanks

CHATTER = {"echo", "printf", "date", "true", ":", "hostname", "pwd", "printenv", "wait", "which", "type"}
"""These programs only print or wait, so nothing is lost without them."""

TOO_MUCH = "The script has too many statements, or is nested too deeply. Keep only the lines of the launch."

_ONLY_READS = {"cat", "basename", "dirname", "whoami", "tr", "cut", "head", "tail", "grep", "ls", "sleep"}
_FENCED = re.compile(r"^[ \t]*```[ \t]*(\w*)[ \t]*\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_LANGUAGES = ("", "bash", "sh", "shell", "console", "yaml", "yml", "json")
_RUNNER = re.compile(r"(.*[./])?benchmark_runner(\.py)?")
_ACTIVATES_A_VENV = re.compile(r"(.*/)?bin/activate")


def as_it_was_typed(text: str) -> str:
    """Undo what copying from a page or a terminal does to any text."""
    blocks = [code for language, code in _FENCED.findall(text) if language in _LANGUAGES]
    text = "\n".join(blocks) or text
    return re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\u00a0", " ")


def as_shell_text(text: str, origin: str, variables: Variables) -> str:
    """Undo what copying does to a command. Raises InputError if no shell could read it."""
    text = re.sub(r"\\[ \t]+\n", "\\\\\n", text)
    text, prompts = re.subn(r"(?m)^[ \t]*\$ ", "", text)
    if prompts:
        text = re.sub(r"(?<=\\\n)> ", "", text)
    text = TO_FILL_IN.sub(lambda found: variables.given_for(gap_to_fill_in(found)), text)
    curly = re.search(r"(?m)^[^#\n\"']*?(=|--[\w-]+ )[\u201c\u2018]", text)
    if curly:
        line = text.count("\n", 0, curly.end()) + 1
        raise InputError(f"{origin}:{line}: this line has curly quotes, which a shell does not read. Type them again.")
    refuse_syntax_errors(text, origin)
    return text


def refuse_syntax_errors(text: str, origin: str) -> None:
    script = parse(text)
    error = script.first_error()
    if error:
        raise InputError(
            f"{origin}: a shell could not read line {script.line_of(error)}. Look there for a quote or a bracket that "
            "is never closed."
        )


def file_reader(folder: Path) -> FileReader:
    """Return what reads the files that a script sources: from the current folder, or else from the script's own."""

    def read(path: PurePosixPath) -> str | None:
        if _ACTIVATES_A_VENV.fullmatch(str(path)):
            return None
        for candidate in (Path(path), folder / path):
            try:
                if candidate.is_file():
                    return read_text(candidate)
            except (InputError, OSError):
                continue
        return None

    return read


def read_script(text: str, read_file: FileReader, variables: Variables, number: int | None) -> Draft:
    """Return the launch with this number. A script that calls no launching tool is itself the hosts' command."""
    given = variables.for_shell(set_elsewhere=())
    trace = Trace()
    Shell(State.starting_with({}, given), trace, read_file).run_text(text)
    if trace.gave_up:
        raise InputError(TOO_MUCH)
    launches = list({tuple(launch.argv): launch for launch in trace.launches if _reader_of(launch.argv)}.values())
    if not launches:
        variables.forget_shell(given)
        chosen_launch(1, number)
        return Draft(command=text)

    launch = launches[chosen_launch(len(launches), number)]
    reader = _reader_of(launch.argv)
    assert reader
    draft = reader()
    warn_of_other_launches(len(launches), number, draft)
    if launch.is_in_loop:
        draft.warn("the launch is in a loop, and the recipe holds one pass. For a sweep, add a `matrix`.")
    if "source" in draft.keys:
        draft.keys["source"] = str(launch.folder / draft.keys["source"])
    _tell_of_the_rest(trace, draft)
    _warn_of_stranded_flags(launch, draft)
    return draft


def chosen_launch(count: int, number: int | None) -> int:
    """Return the position of the launch that --launch names."""
    if number is not None and not 1 <= number <= count:
        raise InputError(f"There is no launch {number}, since the file has {count}. The first is 1.")
    return (number or 1) - 1


def warn_of_other_launches(count: int, number: int | None, draft: Draft) -> None:
    if count > 1 and number is None:
        draft.warn(f"the file has {count} launches, and this is the first. Choose another with --launch N.")


def _reader_of(argv: Sequence[str]) -> Callable[[], Draft] | None:
    """Return what reads this command line, if it is a launch. A few words may come first, as in `python3 xpk.py`."""
    if name_of(argv[0]) in CHATTER:
        return None
    for position, word in enumerate(argv[:6]):
        following = tuple(argv[position + 1 : position + 3])
        is_any_tool = GAP.search(word) is not None
        if len(following) == 2 and following[0] == "workload" and following[1] in VERBS:
            return partial(read_xpk, following[1], argv[position + 3 :])
        if following == ("job", "submit") and (is_any_tool or name_of(word) == "gcluster"):
            return partial(read_gcluster, argv[position + 3 :])
        if position > 0 and _RUNNER.fullmatch(word):
            return partial(read_benchmark_runner, argv[position + 1 :])
    return None


def _tell_of_the_rest(trace: Trace, draft: Draft) -> None:
    """Say what else the script does on the user's machine."""
    programs = []
    for launch in trace.launches:
        program = name_of(shown(launch.argv[0]))
        if program.startswith("-"):
            raise stray_option_error(program)
        asks_for_a_package = launch.argv[1:2] == ["show"]
        if program not in CHATTER | _ONLY_READS and not asks_for_a_package and not _reader_of(launch.argv):
            programs.append(program)
    if programs:
        names = ", ".join(dict.fromkeys(programs))
        draft.note(f"what the script runs on your own machine is left out: {names}.")
    for script in dict.fromkeys(trace.unread_scripts):
        if not _ACTIVATES_A_VENV.fullmatch(script):
            draft.warn(f"{script} was not found, so what it sets or launches is not in the recipe.")
    for text in dict.fromkeys(trace.unknown_text):
        draft.warn(f"the script runs or exports {text[:60]}, which could set any variable. It is left out.")


def stray_option_error(word: str) -> InputError:
    return InputError(
        f"A shell would take {word.partition('=')[0]} for a program. Either a backslash is missing on the line before "
        "it, or a comment or an empty line cuts the command there. For flags alone, use `run --xla-flags-file`."
    )


def _warn_of_stranded_flags(launch: Launch, draft: Draft) -> None:
    """No tool sends the variables of the user's shell to the pods."""
    passed_on = " ".join(launch.argv)
    for variable in VARIABLES:
        flags = without_blanks(launch.env.get(variable) or launch.unexported.get(variable) or "").split()
        if flags and not any(flag in passed_on for flag in flags) and variable not in draft.keys.get("env", {}):
            draft.warn(
                f"the script sets {variable} and never passes it to {draft.tool}, so its flags are left out too."
            )
