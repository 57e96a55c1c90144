"""`flags search` and `flags diff` show the compiler's own flags, and which bundles and models set them."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import click

from benchmarks.cli.base import FAILED, Command, print_json, say
from benchmarks.cli.compiler_choice import one_list, two_lists
from benchmarks.cli.options import PATH, json_option
from benchmarks.planning.flag_setters import Setters, setters_by_flag
from benchmarks.planning.models_and_bundles import checked_definitions
from benchmarks.reports.flag_diff import FlagDiff
from benchmarks.reports.flag_search import FlagSearch
from benchmarks.reports.terminal import print_lines
from benchmarks.spec.layers import recipe_layers, site_layers
from xla_flags.compilers import NotCheckedError

_recipe_option = click.option("--recipe", metavar="RECIPE", help="Include this recipe's own bundles and models.")


class _TakesFlagsAsWords(Command):
    ignore_unknown_options = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click would read a word after one dash as many short options, and any `h` in it as a call for help.
        with_two_dashes = [re.sub(r"^-(?=\w\w)", "--", arg) for arg in args]
        return super().parse_args(ctx, with_two_dashes)


@click.command(cls=_TakesFlagsAsWords)
@click.argument("text", nargs=-1)
@click.option("--jaxlib", metavar="VERSION", help="Search this version of jaxlib, and not the installed one.")
@click.option("--libtpu", metavar="VERSION|PATH", help="Search this libtpu, which has the flags for TPUs.")
@click.option("--python", type=PATH, metavar="PATH", help="Use this Python, and its jaxlib.")
@_recipe_option
@json_option
def search(
    text: tuple[str, ...], jaxlib: str | None, libtpu: str | None, python: str | None, recipe: str | None, as_json: bool
) -> None:
    """Find the compiler's flags by name, with their types and defaults.

    A name must hold every word of TEXT, in any case. With no TEXT, all flags are listed. The compiler may also take
    flags that are not in its list.

    \b
    Examples:
      slicebench flags search cpu fast math
      slicebench flags search vmem --libtpu 0.0.53.3
    """
    setters = _setters(recipe)
    with _failing_without_a_list():
        flag_list = one_list(jaxlib, libtpu, python)
    found = FlagSearch(text, flag_list, setters)
    if as_json:
        print_json(found.as_json())
    else:
        print_lines(found.lines())


@click.command(cls=Command)
@click.argument("versions", nargs=-1, metavar="[OLD] [NEW]")
@click.option("--jaxlib", "jaxlibs", multiple=True, metavar="VERSION", help="A version of jaxlib to compare.")
@click.option("--libtpu", "libtpus", multiple=True, metavar="VERSION|PATH", help="A libtpu to compare.")
@click.option(
    "--python",
    "pythons",
    multiple=True,
    type=PATH,
    metavar="PATH",
    help="A Python whose jaxlib is compared. With versions, the Python that runs them.",
)
@_recipe_option
@json_option
def diff(
    versions: tuple[str, ...],
    jaxlibs: tuple[str, ...],
    libtpus: tuple[str, ...],
    pythons: tuple[str, ...],
    recipe: str | None,
    as_json: bool,
) -> None:
    """Show which flags a compiler's version added, removed or gave another default.

    Name the old compiler and then the new one, or name one to compare it with the installed one. A version that
    starts with 0.0 is libtpu's, and any other is jaxlib's.

    \b
    Examples:
      slicebench flags diff 0.9.2 0.10.2
      slicebench flags diff --libtpu 0.0.42.1 --libtpu 0.0.53.3
      slicebench flags diff --python old/bin/python --python new/bin/python
    """
    setters = _setters(recipe)
    with _failing_without_a_list():
        old, new = two_lists(versions, jaxlibs, libtpus, pythons)
    found = FlagDiff(old, new, setters)
    if as_json:
        print_json(found.as_json())
    else:
        print_lines(found.lines())


def _setters(recipe: str | None) -> Mapping[str, Setters]:
    layers = site_layers()
    if recipe:
        layers += recipe_layers(recipe)
    return setters_by_flag(checked_definitions(layers))


@contextmanager
def _failing_without_a_list() -> Iterator[None]:
    """As in `check`, a compiler that cannot be installed or asked is a failure, and not bad input."""
    try:
        yield
    except NotCheckedError as error:
        say(f"Error: {error}")
        sys.exit(FAILED)
