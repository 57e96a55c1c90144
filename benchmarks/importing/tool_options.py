"""Read another tool's command line with the declarations that slicebench has of its options."""

from collections.abc import Sequence
from typing import TypeVar

import click

from benchmarks.cli.option_classes import Options
from benchmarks.errors import InputError
from benchmarks.importing.draft import Draft
from benchmarks.importing.variables import gaps_in
from xla_flags.shell.values import GAP, shown, without_blanks

Declared = TypeVar("Declared", bound=Options)

_ALL_ARGUMENTS = ("$@", "$*", "${@}", "${*}")


def read_options(declared: type[Declared], arguments: Sequence[str], draft: Draft) -> Declared:
    """Return the options. Any option may be missing, and one that is not declared gets a warning."""
    command = click.command(add_help_option=False)(declared.as_keywords(lambda **values: None))
    by_spelling: dict[str, click.Option] = {}
    for parameter in command.params:
        assert isinstance(parameter, click.Option)
        parameter.required = False
        by_spelling |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], parameter)

    readable = []
    unknown_options = []
    waiting = list(arguments)[::-1]
    while waiting:
        word = waiting.pop()
        spelling, equals, value = word.partition("=")
        option = by_spelling.get(spelling)
        if is_loose_gap(word, draft):
            continue
        takes_a_value = not (option and option.is_flag)
        if takes_a_value and not equals and waiting and spelling.startswith("-") and not _is_option(waiting[-1]):
            equals = "="
            value = waiting.pop()
        if not option:
            unknown_options.append(shown(spelling))
        elif _takes_any_text(option) or not GAP.search(value):
            readable += _words_for(option, spelling, value if equals else None)
        else:
            key = declared.declarations()[str(option.name)].sets
            draft.left_open[key or shown(gaps_in(value)[0])] = value
    if unknown_options:
        draft.warn(f"no recipe key stands for {', '.join(unknown_options)} of {draft.tool}. It is left out.")
    try:
        return declared(**command.make_context(draft.tool, readable).params)
    except click.UsageError as error:
        raise InputError(f"{draft.tool}: {error.format_message()}") from None


def is_loose_gap(word: str, draft: Draft) -> bool:
    """Say whether the word is a gap that stands for any number of arguments, and record it if it may hide some."""
    if not word or GAP.sub("", word):
        return False
    if shown(word) in _ALL_ARGUMENTS:
        draft.note(f"the script passes on its own arguments ({shown(word)}). It was read as if it had none.")
    elif without_blanks(word):
        draft.left_open[shown(without_blanks(word))] = word
    return True


def _is_option(word: str) -> bool:
    """A value with a space in it is no option, even if it begins as one, as a list of flags does."""
    return word.startswith("-") and " " not in word and not word[1:].isdigit()


def _takes_any_text(option: click.Option) -> bool:
    return not (option.is_flag or option.callback) and option.type.name in ("text", "path")


def _words_for(option: click.Option, spelling: str, value: str | None) -> list[str]:
    if value is None:
        return [spelling]
    if not option.is_flag:
        return [spelling, value] if not spelling.startswith("--") else [f"{spelling}={value}"]
    # Go's tools also take a switch as --name=false.
    return [] if value.lower() in ("false", "f", "0") else [spelling]
