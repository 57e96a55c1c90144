"""Flag edits and bundles as a recipe or a command line states them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, cast

from pydantic import BeforeValidator

from benchmarks.errors import InputError
from benchmarks.spec.keys.values import Words
from runner.hardware.chips import Platform
from runner.settings import Section
from xla_flags import Bundle, Edit, FlagError
from xla_flags.edits import Action
from xla_flags.parsing import parse_flags, parse_neuron_flags
from xla_flags.routing import ROLES, Channel, Role
from xla_flags.spelling import did_you_mean

ACTIONS: dict[str, Action] = {"bundles": "add_bundle", "remove": "remove", "add": "add"}
"""In the order in which they apply."""


class FlagEdits(Section):
    bundles: Words = ()
    """Bundles to add; see `slicebench flags list`."""
    remove: Words = ()
    """Each is a flag's name, `name=value`, a glob, or a bundle's name."""
    add: Words = ()
    """Each is one flag, or several as pasted from a script."""


class XlaFlags(FlagEdits):
    """With no role, a flag goes where it is read, and a removal applies to every role."""

    trainer: FlagEdits | None = None
    proxy: FlagEdits | None = None
    server: FlagEdits | None = None
    worker: FlagEdits | None = None


class OwnBundle(Section):
    flags: Words
    purpose: str = ""
    platforms: tuple[Platform, ...] = ()
    compiler: Literal["xla", "neuron_cc"] = "xla"

    def named(self, name: str) -> Bundle:
        channel: Channel | None = "NEURON_CC_FLAGS" if self.compiler == "neuron_cc" else None
        return Bundle(name, self.flags, self.purpose, self.platforms, channel=channel)


OwnBundleOrItsFlags = Annotated[
    OwnBundle,
    BeforeValidator(
        lambda it: {"flags": it} if isinstance(it, str | list | tuple) else it, json_schema_input_type=OwnBundle | Words
    ),
]


def option_edits(option: str, action: Action, values: Sequence[str], channel: Channel | None = None) -> Iterator[Edit]:
    """The edits that an option such as `--add-xla-flag [ROLE:]FLAG` stands for."""
    for value in values:
        prefixed = re.fullmatch(r"([A-Za-z][\w-]*):(.*)", value, re.DOTALL)
        role, what = prefixed.groups() if prefixed else (None, value)
        if role is not None and role not in ROLES:
            raise InputError(
                f"{option} {value}: {role} is not a role.{did_you_mean(role, ROLES)} The roles are {', '.join(ROLES)}."
            )
        if not what.strip():
            raise InputError(f"{option} was given nothing to {action.replace('_', ' ')}. Is a shell variable unset?")
        if action == "add" and not (parse_neuron_flags if channel else parse_flags)(what):
            raise InputError(f"{option} {value}: it holds no flag.")
        yield from (
            Edit(action, it, option, cast(Role | None, role), channel) for it in one_by_one(action, what, channel)
        )


def one_by_one(action: Action, what: str, channel: Channel | None) -> list[str]:
    """Pasted flags are removed singly, so that each must match."""
    if action == "remove" and len(what.split()) > 1:
        with contextlib.suppress(FlagError):  # a name or a glob, whose value has a space
            return [flag.text for flag in (parse_neuron_flags if channel else parse_flags)(what)] or [what]
    return [what]
