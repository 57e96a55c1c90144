"""The arguments that name a recipe or a run, with their shell completion."""

import contextlib
from functools import partial
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from benchmarks.errors import InputError
from benchmarks.spec.layers import bundled_recipes
from runner.errors import Unreachable


def _complete_recipe(context: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    """Let the shell complete a file, unless only a bundled recipe starts like this."""
    bundled = [CompletionItem(name) for name in bundled_recipes() if name.startswith(start)]
    matches_a_file = any(file.name.startswith(start) for file in Path().iterdir())
    if bundled and not matches_a_file:
        return bundled
    return [CompletionItem(start, type="file")]


def _complete_run_id(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from benchmarks.store.newest import LATEST
    from benchmarks.store.runs import Store, default_place

    with contextlib.suppress(InputError, Unreachable):
        place = context.params.get("store") or default_place()
        if "://" not in place:  # Listing a bucket would be too slow.
            names = dict.fromkeys([*Store(place).run_ids(), LATEST])
            return [name for name in names if name.startswith(start)]
    return []


recipe_argument = partial(click.argument, "recipe", shell_complete=_complete_recipe)
run_argument = click.argument("run_id", metavar="RUN", shell_complete=_complete_run_id)
runs_argument = click.argument("run_ids", metavar="RUN...", nargs=-1, required=True, shell_complete=_complete_run_id)
