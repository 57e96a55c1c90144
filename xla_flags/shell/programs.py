"""Recognise, in an argv, the programs that start another: shells, `env`, and wrappers such as `timeout`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

SHELLS = {"sh", "bash", "dash", "ash", "ksh", "zsh"}
_UTILITY_NAMES = """
    apt apt-get awk basename cat chmod chown cp curl cut date df diff dirname du echo false find free gcloud git grep
    gsutil head hostname kill ln ls mkdir mktemp mv nproc nvidia-smi pip pip3 pkill printenv printf ps pwd readlink
    realpath rm sed sleep sort sysctl tail tar tee touch tr true ulimit umask uname wait wc wget which :
"""
UTILITIES = set(_UTILITY_NAMES.split())
"""These do a script's chores. They start no script that they are given, and none of them is the script's main work."""

_SHELL_OPTIONS_WITH_A_VALUE = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
_ENV_OPTIONS_WITH_A_VALUE = {"-u", "--unset", "-C", "--chdir"}


class ShellCall(NamedTuple):
    position: int
    """The position of the text after -c, or of the script's name. With neither, it is the length of the argv."""
    is_text: bool


class EnvCall(NamedTuple):
    clears: bool
    unsets: list[int]
    assignments: list[int]
    program: int
    """All three are positions in the argv."""
    folder: str


def name_of(program: str) -> str:
    return program.rpartition("/")[2]


def is_script_name(word: str) -> bool:
    return word.endswith((".sh", ".bash")) and not re.search(r"[=\s]", word)


def read_shell_call(argv: Sequence[str]) -> ShellCall:
    is_text = False
    reads_input = False
    position = 1
    while position < len(argv) and argv[position].startswith(("-", "+")):
        option = argv[position]
        is_text |= bool(re.fullmatch(r"-[A-Za-z]*c[A-Za-z]*", option))
        reads_input |= bool(re.fullmatch(r"-[A-Za-z]*s[A-Za-z]*", option))
        position += 2 if _SHELL_OPTIONS_WITH_A_VALUE.fullmatch(option) else 1
        if option == "--":
            break
    if reads_input and not is_text:  # With -s, the commands come from the standard input, and no operand is a script.
        position = len(argv)
    return ShellCall(min(position, len(argv)), is_text)


def read_env_call(argv: Sequence[str]) -> EnvCall:
    clears = False
    unsets = []
    folder = "."
    position = 1
    while position < len(argv) and argv[position].startswith("-"):
        option = argv[position]
        clears |= option in ("-", "-i", "--ignore-environment")
        if option in _ENV_OPTIONS_WITH_A_VALUE:
            position += 1
        if re.match(r"-u|--unset", option) and position < len(argv):
            unsets.append(position)
        if re.match(r"-C|--chdir", option) and position < len(argv):
            folder = argv[position].removeprefix("--chdir=").removeprefix("-C")
        position += 1
    assignments = []
    while position < len(argv) and "=" in argv[position]:
        assignments.append(position)
        position += 1
    return EnvCall(clears, unsets, assignments, position, folder)


def unset_name(argument: str) -> str:
    """Return the variable in an argument of `env`, which is `NAME`, `-uNAME` or `--unset=NAME`."""
    return argument.removeprefix("--unset=").removeprefix("-u")


def wrapped_position(argv: Sequence[str]) -> int | None:
    """Return where a shell, `env` or a script begins among the arguments, as in `timeout 1h bash train.sh`."""
    if not argv or name_of(argv[0]) in UTILITIES:
        return None
    for position in range(1, len(argv)):
        word = argv[position]
        is_followed = position + 1 < len(argv)
        if is_script_name(word) or (is_followed and re.fullmatch(r"(/[\w/]*/)?\w+", word) and _starts_another(word)):
            return position
    return None


def _starts_another(program: str) -> bool:
    return name_of(program) in SHELLS or name_of(program) == "env"
