"""The variables of a launch: those that the user gives, those that only a pod has, and those that hold secrets."""

import re
import shlex
from collections.abc import Container, Mapping

from benchmarks.errors import InputError
from benchmarks.spec.secret_names import is_secret, is_sure_name
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.secrets_in_text import PLACEHOLDER_START
from xla_flags.shell.given import Given
from xla_flags.shell.values import GAP, shown, unknown
from xla_flags.spelling import did_you_mean

_OF_ANY_HOST = "HOME HOSTNAME PATH PWD PYTHONPATH LD_LIBRARY_PATH LD_PRELOAD RANDOM SECONDS"
_OF_A_POD = """
    JOB_COMPLETION_INDEX JOB_INDEX TPU_WORKER_ID TPU_WORKER_HOSTNAMES TPU_TOPOLOGY TPU_ACCELERATOR_TYPE
    MEGASCALE_SLICE_ID MEGASCALE_NUM_SLICES MEGASCALE_COORDINATOR_ADDRESS JAX_COORDINATOR_ADDRESS JAX_COORDINATOR_PORT
    NNODES NODE_RANK PATHWAYS_HEAD SLICEBENCH_OUTPUT_DIR
"""
HOST_VARIABLES = frozenset([*_OF_ANY_HOST.split(), *_OF_A_POD.split()])
"""These have their values where the trainer runs, so they are not the user's to give."""

TO_FILL_IN = re.compile(r"""(?<=[\s=/:"])<([A-Z][A-Z0-9_]+|[A-Za-z][A-Za-z0-9]*(?:[-_ ][A-Za-z]+)+)>""")
"""Manuals write <CLUSTER> or <your-bucket> for a value to fill in. A token such as <eos> is no such thing."""

_PLAIN_VARIABLE = re.compile(r"\$(?P<bare>\w+)|\$\{(?P<braced>\w+)(\[[@*]\]|:?\?.*)?\}", re.DOTALL)


def plain_variable(gap: str) -> str | None:
    """Return the name of the variable that a gap stands for, if it stands for nothing more."""
    found = _PLAIN_VARIABLE.fullmatch(shown(gap))
    if not found:
        return None
    return found["bare"] or found["braced"]


def gap_to_fill_in(found: re.Match[str]) -> str:
    """Return the gap for a match of TO_FILL_IN."""
    return unknown("$" + re.sub("[- ]", "_", found[1]))


def gaps_in(text: str) -> list[str]:
    return list(dict.fromkeys(found[0] for found in GAP.finditer(text)))


def as_shell_word(value: str) -> str:
    """Return the value as one word of shell text, with its gaps in double quotes."""
    word = ""
    position = 0
    for gap in GAP.finditer(value):
        if gap.start() > position:
            word += shlex.quote(value[position : gap.start()])
        word += f'"{gap[0]}"'
        position = gap.end()
    if position < len(value) or not word:
        word += shlex.quote(value[position:])
    return word


class Variables:
    """This holds the values of --var, and remembers what the shells of one launch did with their variables."""

    def __init__(self, values: Mapping[str, str]) -> None:
        for name, value in values.items():
            if not re.fullmatch(r"[A-Za-z_]\w*|[1-9]", name, re.ASCII):
                raise InputError("--var needs a variable's name before the =, or the number of a script's argument.")
            if "\0" in value:
                raise InputError(f"--var {name} holds a NUL character, which no process can be given. Remove it.")
        self.secrets = Secrets(environment={})
        self.values = {name: self._screened(name, value) for name, value in values.items()}
        self.mentioned: set[str] = set()
        """The names that are used without a shell's expanding them: by a placeholder, or by the trainer."""
        self._shells: list[Given] = []

    def for_shell(self, set_elsewhere: Container[str], marks_blanks: bool = True) -> Given:
        """Return the rules for one more shell. A value that an outer shell took is not given to this one too."""
        taken = {name for shell in self._shells for name in (*shell.read, *shell.assigned)}
        values = {name: value for name, value in self.values.items() if name not in taken}
        self._shells.append(Given(values, set_elsewhere, self._screened, marks_blanks))
        return self._shells[-1]

    def forget_shell(self, given: Given) -> None:
        self._shells = [shell for shell in self._shells if shell is not given]

    def _screened(self, name: str, value: str) -> str:
        """Put a reference in the place of a secret at once, so that no later use of the variable spreads it."""
        self.secrets.learn({name: GAP.sub("", value)})
        if GAP.search(value) or PLACEHOLDER_START in value or not is_secret(name, value):
            return value
        return f"{PLACEHOLDER_START}{self.secrets.variable_of(name, value)}}}"

    def given_for(self, gap: str) -> str:
        """Return the user's value for a placeholder, or else the placeholder's gap."""
        name = plain_variable(gap) or ""
        self.mentioned.add(name)
        return self.values.get(name, gap)

    def name_for(self, gap: str) -> str | None:
        """Return the variable whose --var would fill the gap."""
        name = plain_variable(gap)
        if name and name.isidentifier():
            return name
        holders = [pair for shell in self._shells for pair in shell.assigned.items() if gap in pair[1]]
        if holders:
            return min(holders, key=lambda pair: len(pair[1]))[0]
        edited = re.match(r"\$\{(\w+)", shown(gap))
        if edited and not any(edited[1] in shell.assigned for shell in self._shells):
            return edited[1]
        return name

    def secret_for(self, gap: str) -> str | None:
        """Return the variable that a gap stands for, if its name says that it is a secret."""
        name = self.name_for(gap)
        return name if name and is_sure_name(name) else None

    @property
    def taken_as_unset(self) -> list[str]:
        return sorted({name for shell in self._shells for name in shell.taken_as_unset})

    def warnings_of_unused(self) -> list[str]:
        read = self.mentioned.union(*(shell.read for shell in self._shells))
        warnings = []
        for name in self.values:
            if name not in read:
                hint = did_you_mean(name, sorted(read - self.values.keys()))
                warnings.append(f"--var {name} has no effect, since the launch does not use that variable.{hint}")
        return warnings
