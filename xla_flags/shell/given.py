"""What a reader of a launch script adds to the shell's own rules: the user's values, and blanks that stay visible."""

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

from xla_flags.shell.values import blank, is_known


def _unchanged(name: str, value: str) -> str:
    return value


@dataclass
class Given:
    """All the shells of one script share this. With it, a test takes a variable that nothing sets to be unset."""

    values: Mapping[str, str] = field(default_factory=dict)
    """These win over the script's own assignments. A number names one of the script's arguments."""
    set_elsewhere: Container[str] = ()
    """These variables may be set where the script runs, so a test of one of them cannot be decided."""
    screen: Callable[[str, str], str] = _unchanged
    """This sees the name and the value of each assignment, and returns the value to keep."""
    marks_blanks: bool = True
    read: set[str] = field(default_factory=set)
    """The names of all the variables that were expanded."""
    assigned: dict[str, str] = field(default_factory=dict)
    """The latest value of each variable that was assigned."""
    taken_as_unset: set[str] = field(default_factory=set)
    """A test was decided on the assumption that these variables are not set."""

    def value_to_assign(self, name: str, value: str, builds_on_itself: bool) -> str:
        """Return the value that an assignment leaves. What the script adds to a given value is kept."""
        if name in self.values:
            keeps_given_value = builds_on_itself and (is_known(value) or self.values[name] in value)
            if not keeps_given_value:
                value = self.values[name]
        elif self.marks_blanks:
            # A list that starts empty is no blank, but the start of a path is, as in OUT=$OUT/more.
            value = re.sub(f"{blank(name)}(?!/)", "", value) or blank(name)
        self.assigned[name] = self.screen(name, value)
        return self.assigned[name]
