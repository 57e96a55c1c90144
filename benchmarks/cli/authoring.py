"""Help with writing recipes."""

from pathlib import Path

import click

from benchmarks.cli.base import Command, print_json, say
from benchmarks.errors import InputError
from benchmarks.spec.layers import bundled_recipes
from benchmarks.trainers.sections import whole_recipe_model


@click.command(cls=Command)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def schema() -> None:
    """Print the JSON Schema of recipes, for an editor.

    \b
    Example:
      slicebench schema > recipe.schema.json
    """
    own_keys: dict[str, object] = {"^(x-|\\$schema)": {}}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    print_json({"$schema": dialect, **whole_recipe_model().model_json_schema(), "patternProperties": own_keys})


@click.command(cls=Command)
@click.argument("file", default="recipe.yaml", type=click.Path(path_type=Path))
def init(file: Path) -> None:
    """Write a commented recipe to start from.

    \b
    Example:
      slicebench init llama.yaml
    """
    try:
        with file.open("xb") as new:
            new.write(bundled_recipes()["starter"].read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Name another file.") from None
    say(f"Wrote {file}. Try it with: slicebench run {file}")
