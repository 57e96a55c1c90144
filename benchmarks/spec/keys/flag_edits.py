"""These are flag edits and bundles, as a recipe or a command line states them."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, cast

from pydantic import BeforeValidator

from benchmarks.errors import InputError
from benchmarks.spec.keys.values import Words
from runner.hardware.chips import Platform
from runner.settings import Section
from xla_flags import Bundle, Edit, FlagError
from xla_flags.edits import Action, SetBy
from xla_flags.parsing import parse_flags, parse_neuron_flags
from xla_flags.routing import ROLES, Channel, Role
from xla_flags.spelling import did_you_mean

ACTIONS: dict[str, Action] = {"bundles": "add_bundle", "remove": "remove", "add": "add"}
"""The action of each key, in the order in which the keys apply."""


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
    """Edits for the trainer alone."""
    proxy: FlagEdits | None = None
    """Edits for Pathways' proxy alone."""
    server: FlagEdits | None = None
    """Edits for Pathways' resource manager alone."""
    worker: FlagEdits | None = None
    """Edits for Pathways' workers alone."""


class OwnBundle(Section):
    flags: Words
    """The flags of the bundle."""
    purpose: str = ""
    """What the bundle is for."""
    platforms: tuple[Platform, ...] = ()
    """The platforms that it is for. By default it is for all."""
    compiler: Literal["xla", "neuron_cc"] = "xla"
    """Whether the flags are XLA's, or those of Trainium's compiler."""

    def named(self, name: str) -> Bundle:
        channel: Channel | None = "NEURON_CC_FLAGS" if self.compiler == "neuron_cc" else None
        return Bundle(name, self.flags, self.purpose, self.platforms, channel=channel)


def _as_bundle(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        return {"flags": value}
    return value


OwnBundleOrItsFlags = Annotated[OwnBundle, BeforeValidator(_as_bundle, json_schema_input_type=OwnBundle | Words)]


def option_edits(option: str, action: Action, values: Sequence[str], channel: Channel | None = None) -> Iterator[Edit]:
    """Yield the edits that an option such as `--add-xla-flag [ROLE:]FLAG` stands for."""
    set_by: SetBy = "flag_option" if option == "--add-xla-flag" else "other"
    for value in values:
        role, text = _split_role(option, value)
        if not text.strip():
            raise InputError(f"{option} was given nothing to {action.replace('_', ' ')}. Is a shell variable unset?")
        if action == "add" and not _flag_texts(text, channel):
            raise InputError(f"{option} {value}: it holds no flag.")
        for what in one_by_one(action, text, channel):
            yield Edit(action, what, option, role, channel, set_by=set_by)


def one_by_one(action: Action, what: str, channel: Channel | None) -> list[str]:
    """Split a removal of several pasted flags into one for each flag, so that each of them must match."""
    if action != "remove" or len(what.split()) <= 1:
        return [what]
    try:
        return _flag_texts(what, channel) or [what]
    except FlagError:  # It is a name or a glob, with a value that has a space.
        return [what]


def _split_role(option: str, value: str) -> tuple[Role | None, str]:
    prefixed = re.fullmatch(r"([A-Za-z][\w-]*):(.*)", value, re.DOTALL)
    if not prefixed:
        return None, value
    role = prefixed[1]
    if role not in ROLES:
        raise InputError(
            f"{option} {value}: {role} is not a role.{did_you_mean(role, ROLES)} The roles are {', '.join(ROLES)}."
        )
    return cast(Role, role), prefixed[2]


def _flag_texts(text: str, channel: Channel | None) -> list[str]:
    parse = parse_neuron_flags if channel else parse_flags
    return [flag.text for flag in parse(text)]
