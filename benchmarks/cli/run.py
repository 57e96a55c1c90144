"""The commands `run` and `recipe`, and the command of a user's own recipe module."""

import sys
from importlib import import_module

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import Command, print_json
from benchmarks.cli.launching import launch_and_print
from benchmarks.cli.options import request_from
from benchmarks.cli.run_options import RunOptions
from benchmarks.errors import InputError
from benchmarks.spec.layers import bundled_recipes, recipe_layers
from benchmarks.spec.recipe import Recipe
from xla_flags.spelling import did_you_mean


@click.command(cls=Command)
@recipe_argument()
@RunOptions.taken
def run(recipe: str, options: RunOptions) -> None:
    """Run a recipe's trials, and give a verdict on each variant.

    RECIPE is a YAML or JSON file, or one of the bundled recipes that `slicebench recipe` lists.

    \b
    Example:
      slicebench run llama.yaml --context my-gke --ab --remove-xla-flag xla_enable_async_all_gather
    """
    launch_and_print(request_from(recipe, options), options.for_launch(), options.as_json)


def recipe_main(recipe: Recipe) -> click.Command:
    """Return a command that runs `recipe` and takes the options of `slicebench run`."""

    @click.command(
        cls=Command, help=f"{recipe.description}\n\n\b\nExample:\n  slicebench recipe {recipe.name} --dry-run"
    )
    @RunOptions.taken
    def main(options: RunOptions) -> None:
        launch_and_print(request_from(recipe, options), options.for_launch(), options.as_json)

    return main


@click.command(cls=Command, context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("name", required=False)
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def recipe(name: str | None, args: tuple[str, ...]) -> None:
    """List the bundled recipes, or run one of MaxText's by its name.

    This does what `python -m benchmarks.recipes.NAME` does. It also works in a MaxText checkout, where that command
    finds MaxText's own package.

    \b
    Example:
      slicebench recipe pw_mcjax_benchmark_recipe --set repeats=3
    """
    import pkgutil

    modules = [module.name for module in pkgutil.iter_modules(import_module("benchmarks.recipes").__path__)]
    known = [*modules, *bundled_recipes()]
    if name == "--json":
        print_json({"recipes": known})
    elif name is None:
        _print_recipes(modules)
    elif name in modules:
        import_module(f"benchmarks.recipes.{name}").main(args, prog_name=f"slicebench recipe {name}")
    elif name in known:
        run([name, *args], prog_name="slicebench recipe")
    else:
        raise InputError(f"There is no recipe {name}.{did_you_mean(name, known)} `slicebench recipe` lists them.")


def _print_recipes(modules: list[str]) -> None:
    files = [(name, recipe_layers(name)[-1].data.get("description", "")) for name in bundled_recipes()]
    programs = []
    for name in modules:
        command = import_module(f"benchmarks.recipes.{name}").main
        programs.append((name, command.get_short_help_str(limit=sys.maxsize)))
    sections = {
        "Recipes, for `slicebench run NAME` or a recipe's `extends`": files,
        "MaxText's recipe modules with its options, for `slicebench recipe NAME`": programs,
    }
    formatter = click.get_current_context().make_formatter()
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows)
    click.echo(formatter.getvalue(), nl=False)
