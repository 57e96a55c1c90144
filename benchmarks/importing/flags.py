"""Turn the flag variables and the servers' arguments of a launch into flag edits, one flag an entry."""

import re
from typing import Any

from benchmarks.importing.draft import Draft
from benchmarks.importing.tool_options import is_loose_gap
from runner.hardware.accelerators import find_accelerator
from xla_flags import Flag, FlagError, Target, parse_flags
from xla_flags.parsing import split_flags
from xla_flags.routing import ROLES, VARIABLES, Channel, variable_value
from xla_flags.shell.values import GAP, shown, without_blanks

_WORD = re.compile(r"""(?:[^\s"']|"(?:[^"\\]|\\.)*"|'[^']*')+|\S+""")


def settle_flags(draft: Draft) -> int:
    """Put each flag where a run gives it to the same reader as the launch did. Return the number of flags."""
    count = 0
    edits = draft.keys.get("xla_flags", {})
    for section in (edits, *(edits[role] for role in ROLES if role in edits)):
        texts = section.get("add", [])
        text = texts if isinstance(texts, str) else " ".join(texts)
        section["add"] = [_as_entry(flag) for flag in _known_flags(text, "XLA_FLAGS", draft)]
        count += len(section["add"])

    env = draft.keys.get("env", {})
    for variable in VARIABLES:
        if isinstance(env.get(variable), str):
            flags = _known_flags(env.pop(variable), variable, draft)
            count += len(flags)
            _place(flags, variable, draft)
    return count


def _place(flags: list[Flag], variable: Channel, draft: Draft) -> None:
    if variable == "NEURON_CC_FLAGS":
        draft.set("neuron_cc_flags.add", [flag.text for flag in flags])
        return
    entries = [_as_entry(flag) for flag in flags]
    if draft.is_pathways and variable == "XLA_FLAGS":
        draft.set("xla_flags.trainer.add", entries)
    elif draft.is_pathways and flags:
        draft.set("xla_flags.add", entries)
        draft.warn(
            f"the launch sets {variable} for the trainer, which compiles nothing under Pathways. The recipe gives "
            "those flags to Pathways' servers, so they now take effect."
        )
    elif _goes_there_anyway(flags, variable, draft.keys):
        draft.set("xla_flags.add", entries)
    else:
        draft.set(f"env.{variable}", "".join(f"{entry}\n" for entry in entries))


def _goes_there_anyway(flags: list[Flag], variable: Channel, keys: dict[str, Any]) -> bool:
    """Say whether `xla_flags.add` would put all the flags into this variable."""
    if "accelerator" not in keys:
        return False
    target = Target(find_accelerator(keys["accelerator"]).platform)
    return all(target.route(flag.name)[1] == variable for flag in flags)


def _known_flags(text: str, variable: Channel, draft: Draft) -> list[Flag]:
    words = []
    for word in _WORD.findall(text):
        word = re.sub(r"^[^-]+(?=--)", lambda start: without_blanks(start[0]), word)
        if is_loose_gap(word, draft):
            continue
        name = word.partition("=")[0]
        if gap := GAP.search(name):
            draft.left_open[shown(gap[0])] = word
        elif GAP.search(word) and name.startswith("--"):
            draft.left_open[name] = word
        else:
            words.append(word)
    if not any(word.startswith("#") for word in words):
        try:
            return list(split_flags(" ".join(words), variable))
        except FlagError:
            pass
    return _flags_among(words, variable, draft)


def _flags_among(words: list[str], variable: Channel, draft: Draft) -> list[Flag]:
    """Keep the words that are flags, and warn of the others."""
    flags: list[Flag] = []
    others = []
    for word in words:
        try:
            flags += split_flags(word, variable)
        except FlagError:
            others.append(word)
    if any(word.startswith("#") for word in words):
        draft.warn("within quotes, a # starts no comment. The flags after it reach the compiler, and are kept.")
    if others:
        draft.warn(f"these words among the flags are no flags, and are left out: {shown(' '.join(others))}")
    return flags


def _as_entry(flag: Flag) -> str:
    """Return the text from which a recipe reads this very flag. A recipe's entries are read as pasted shell text."""
    name = flag.text.partition("=")[0]
    for entry in (flag.text, f"{name}='{flag.value}'"):
        try:
            if parse_flags(entry) == (flag,):
                return entry
        except FlagError:
            continue
    return variable_value("XLA_FLAGS", [flag.text])
