"""The commands `run` and `recipe`, and the command of a user's own recipe module."""

from importlib import import_module

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import Command, print_json
from benchmarks.cli.launching import launch_and_print
from benchmarks.cli.options import request_from
from benchmarks.cli.run_options import RunOptions
from benchmarks.errors import InputError
from benchmarks.spec.layers import bundled_recipes
from benchmarks.spec.recipe import Recipe
from xla_flags.spelling import did_you_mean


@click.command(cls=Command)
@recipe_argument()
@RunOptions.taken
def run(recipe: str, options: RunOptions) -> None:
    """Run a recipe: a YAML or JSON file, or the name of a bundled one.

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
    """Run a recipe module, as `python -m benchmarks.recipes.NAME` does. With no name, list the recipes.

    This also works in a MaxText checkout, where `python -m benchmarks...` finds MaxText's own package.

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
        click.echo("\n".join(known))
    elif name in modules:
        import_module(f"benchmarks.recipes.{name}").main(args, prog_name=f"slicebench recipe {name}")
    elif name in known:
        run([name, *args], prog_name="slicebench recipe")
    else:
        raise InputError(f"There is no recipe {name}.{did_you_mean(name, known)} `slicebench recipe` lists them.")
