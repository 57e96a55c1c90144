"""`run`, and recipe modules."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from benchmarks.cli.base import Command, print_json
from benchmarks.cli.execution import execute
from benchmarks.cli.options import ab_option, execution_options, recipe_argument, recipe_options, request_from, together
from benchmarks.errors import InputError
from benchmarks.spec.layers import bundled_recipes
from benchmarks.spec.recipe import Recipe
from xla_flags.spelling import did_you_mean

run_options = together(
    recipe_options,
    ab_option,
    execution_options,
    click.option("--detach", is_flag=True, help="Send every trial to the cluster at once, and leave."),
)


@click.command(cls=Command)
@recipe_argument()
@run_options
def run(recipe: str, **options: Any) -> None:
    """Run a recipe: a YAML or JSON file, or the name of a bundled one.

    \b
    Example:
      slicebench run llama.yaml --context my-gke --ab --remove-xla-flag xla_enable_async_all_gather
    """
    execute(request_from(recipe, options), options)


def recipe_main(recipe: Recipe) -> click.Command:
    """A command that runs `recipe` and takes the options of `slicebench run`."""

    @click.command(
        cls=Command, help=f"{recipe.description}\n\n\b\nExample:\n  slicebench recipe {recipe.name} --dry-run"
    )
    @run_options
    def main(**options: Any) -> None:
        execute(request_from(recipe, options), options)

    return main


@click.command(cls=Command, context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("name", required=False)
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def recipe(name: str | None, args: tuple[str, ...]) -> None:
    """Run a recipe module, as `python -m benchmarks.recipes.NAME` does. With no name, list the recipes.

    This also works in a MaxText checkout, where `python -m benchmarks...` finds MaxText's own package.

    \b
    Example:
      slicebench recipe pw_mcjax_benchmark_recipe --set repeats=3
    """
    modules = [module.name for module in pkgutil.iter_modules(import_module("benchmarks.recipes").__path__)]
    known = [*modules, *bundled_recipes()]
    if name == "--json":
        print_json({"recipes": known})
    elif name is None:
        click.echo("\n".join(known))
    elif name in modules:
        import_module(f"benchmarks.recipes.{name}").main(args, prog_name=f"slicebench recipe {name}")
    elif name in known:
        run([name, *args], prog_name="slicebench recipe")
    else:
        raise InputError(f"There is no recipe {name}.{did_you_mean(name, known)} `slicebench recipe` lists them.")
