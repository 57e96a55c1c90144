"""The variables of one shell, as far as they are known."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from xla_flags.shell.given import Given
from xla_flags.shell.values import BREAK, unknown

Environment = Mapping[str, str | None]
"""None means that a variable is surely unset. One that is left out may be set by whoever starts the script."""

_LONGEST_VALUE = 1_000_000


@dataclass
class State:
    variables: dict[str, str | None] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    arguments: Sequence[str] | None = None
    """These are $0, $1 and so on, if they are known."""
    shifts: int = 0
    """So many of the script's own arguments have been shifted away."""
    folder: PurePosixPath = field(default_factory=PurePosixPath)
    """The working folder. A relative one starts from where the first script started."""
    exports_all: bool = False
    """`set -a` is in force."""
    has_ended: bool = False
    """The script, or the function, has come to `exit` or `return`."""
    used: set[str] = field(default_factory=set)
    """The variables that were expanded. Copies share this set."""
    given: Given | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    """The letters of `declare` that change what is assigned to a variable, such as i for a number."""
    local_names: frozenset[str] | None = None
    """The variables of the function that is running. Outside a function, it is None."""

    @staticmethod
    def starting_with(env: Environment, given: Given | None = None) -> State:
        state = State(dict(env), {name for name, value in env.items() if value is not None}, given=given)
        for name, value in given.values.items() if given else ():
            if name.isidentifier() and state.variables.get(name) is None:
                state.variables[name] = value
        return state

    def copy(self) -> State:
        return replace(self, variables=dict(self.variables), exported=set(self.exported))

    def value(self, name: str) -> str | None:
        """Return a variable or an argument, or None if nothing here has set it."""
        self.used.add(name)
        if self.given:
            self.given.read.add(name)
        if not (name.isdigit() or name in ("@", "*", "#")):
            return self.variables.get(name)
        if self.arguments is None:
            if not (self.given and name.isdigit()):
                return None
            number = str(int(name) + self.shifts)
            self.given.read.add(number)
            return self.given.values.get(number)
        if name == "#":
            return str(len(self.arguments) - 1)
        if not name.isdigit():
            return BREAK.join(self.arguments[1:])
        return self.arguments[int(name)] if int(name) < len(self.arguments) else None

    def is_surely_unset(self, name: str) -> bool:
        if name.isdigit():
            return self.arguments is not None and int(name) >= len(self.arguments)
        return name in self.variables and self.variables[name] is None

    def assign(self, name: str, value: str, builds_on_itself: bool = False) -> None:
        if self.given:
            value = self.given.value_to_assign(name, value, builds_on_itself)
        self.variables[name] = value if len(value) <= _LONGEST_VALUE else unknown(f"${name}")
        if self.exports_all:
            self.exported.add(name)

    def unset(self, name: str) -> None:
        self.variables[name] = None
        self.exported.discard(name)

    def restore(self, names: Iterable[str], earlier: State) -> None:
        """Take back what a command or a function set for itself alone."""
        for name in names:
            self.unset(name)
            if name in earlier.variables:
                self.variables[name] = earlier.variables[name]
            else:
                del self.variables[name]
            if name in earlier.exported:
                self.exported.add(name)

    def enter_function(self, arguments: Sequence[str]) -> None:
        self.arguments = arguments
        self.local_names = frozenset()

    def leave_function(self, caller: State) -> None:
        self.restore(self.local_names or (), caller)
        self.arguments = caller.arguments
        self.attributes = caller.attributes
        self.local_names = caller.local_names
        self.has_ended = False

    def environment(self) -> dict[str, str | None]:
        """Return what a program that starts now inherits."""
        return {name: value if name in self.exported else None for name, value in self.variables.items()}


def either(outcomes: Sequence[State]) -> State:
    """Return the state after one of several branches has run. What differs between them becomes unknown."""
    going_on = [state for state in outcomes if not state.has_ended] or outcomes
    merged = going_on[0].copy()
    for other in going_on[1:]:
        for name in merged.variables.keys() | other.variables.keys():
            if merged.variables.get(name) != other.variables.get(name):
                given_values = merged.given.values if merged.given else {}
                merged.variables[name] = given_values.get(name, unknown(f"${name}"))
        merged.exported |= other.exported
        merged.attributes = {**merged.attributes, **other.attributes}
        if merged.local_names is not None and other.local_names:
            merged.local_names |= other.local_names
        if merged.arguments != other.arguments:
            merged.arguments = None
    return merged
