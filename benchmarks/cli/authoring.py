"""The `schema` and `init` commands help with writing recipes."""

from pathlib import Path

import click

from benchmarks.cli.base import Command, print_json, say
from benchmarks.spec.starter import write_starter_recipe
from benchmarks.trainers.sections import recipe_schema


@click.command(cls=Command)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def schema() -> None:
    """Print the JSON Schema of recipes, for an editor.

    \b
    Example:
      slicebench schema > recipe.schema.json
    """
    print_json(recipe_schema())


@click.command(cls=Command)
@click.argument("file", default="recipe.yaml", type=click.Path(path_type=Path))
def init(file: Path) -> None:
    """Write a commented recipe to start from.

    \b
    Example:
      slicebench init llama.yaml
    """
    write_starter_recipe(file)
    say(f"Wrote {file}. Try it with: slicebench run {file}")
