"""The record of what a command would do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from xla_flags.named_files import Mention, mentions_of
from xla_flags.shell import programs
from xla_flags.shell.state import Environment
from xla_flags.shell.values import is_known, shown


class Launch(NamedTuple):
    """This is one start of a program."""

    argv: Sequence[str]
    env: Environment
    unexported: Environment
    """These variables are set in the shell, but the program does not get them."""
    folder: PurePosixPath
    is_in_loop: bool = False

    @property
    def is_utility(self) -> bool:
        return programs.name_of(self.argv[0]) in programs.UTILITIES


@dataclass
class Trace:
    launches: list[Launch] = field(default_factory=list)
    scripts: dict[str, str] = field(default_factory=dict)
    """The text of each script file that was followed, by its path."""
    unread_scripts: list[str] = field(default_factory=list)
    not_followed: list[str] = field(default_factory=list)
    """This shell text has an error, is given to a program as its input, or is nested too deeply."""
    inputs: list[Mention] = field(default_factory=list)
    """These words name what is read into a redirection, a pipe or a substitution."""
    unknown_text: list[str] = field(default_factory=list)
    """What this shell text gives is exported or run, so it could set any variable."""
    gave_up: bool = False
    """The text is too long, or nested too deeply, to be followed to its end."""
    has_shell_on_input: bool = False
    """A shell takes its commands from its standard input."""

    def note_unknown(self, words: Iterable[str]) -> None:
        """Note the words, each of the form `NAME` or `NAME=value`, whose name is unknown."""
        self.unknown_text += [shown(word) for word in words if not is_known(word.partition("=")[0])]

    def mentions(self) -> Iterator[Mention]:
        """Yield all the words that may name a file which bears on a program's variables."""
        for launch in self.launches:
            if not launch.is_utility or "-exec" in launch.argv:
                env = {name: shown(value) for name, value in launch.env.items() if value}
                yield from mentions_of([shown(word) for word in launch.argv], env, launch.folder)
        for words, folder in self.inputs:
            yield Mention([shown(word) for word in words], folder)
        for folder in dict.fromkeys(launch.folder for launch in self.launches):
            yield Mention([shown(text) for text in self.not_followed], folder)
