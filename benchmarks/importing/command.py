"""The `import` command."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.options import PATH, json_option
from benchmarks.errors import InputError
from benchmarks.importing.gaps import Missing
from benchmarks.importing.importer import ImportedRecipe, import_text
from benchmarks.spec.files import LARGEST_FILE, decoded, read_text
from benchmarks.text import counted, printable


@click.command("import", cls=Command)
@click.argument("file", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="RECIPE", help="The recipe to write.  [default: print it]")
@click.option("--var", "assignments", multiple=True, metavar="NAME=VALUE", help="Give a variable of the script.")
@click.option("--launch", type=int, metavar="N", help="Choose one of the file's launches.  [default: 1]")
@click.option("--force", is_flag=True, help="Replace the recipe if it exists.")
@json_option
def import_command(
    file: str, output: str | None, assignments: Sequence[str], launch: int | None, force: bool, as_json: bool
) -> None:
    """Turn a launch script or a manifest into a recipe.

    FILE is a script or a command line that calls xpk, gcluster, MaxText's benchmark_runner or a trainer, or the
    manifest of a JobSet. With -, it is the standard input. It is read, and never run.

    \b
    Example:
      slicebench import run_recipe.sh -o llama.yaml --var WORKLOAD_IMAGE=IMAGE --var BASE_OUTPUT_DIR=gs://BUCKET
    """
    values = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:  # The text is not repeated, since it may be a secret.
            raise InputError("Write each --var as NAME=VALUE, such as --var ZONE=us-east5-b.")
        values[name] = value
    path = None if file == "-" else Path(file)
    text = read_text(path) if path else decoded(sys.stdin.buffer.read(LARGEST_FILE + 1), "the standard input")
    recipe = Path(output) if output and output != "-" else None

    imported = import_text(text, path, recipe, values, launch, force)
    if as_json:
        print_json(imported.model_dump(mode="json"))
    elif recipe:
        click.echo(printable(_summary(imported)))
    else:
        click.echo(imported.text, nl=False)
    for note in imported.notes:
        say(f"Note: {note}")
    for warning in imported.warnings:
        say(f"Warning: {warning}")
    if not as_json:
        _say_what_comes_next(imported)


def _summary(imported: ImportedRecipe) -> str:
    hardware = f" on {imported.accelerator}" if imported.accelerator else ""
    contents = f"{counted(imported.params, 'param')} and {counted(imported.flags, 'flag')}"
    return f"Wrote {imported.recipe}: {imported.trainer or 'a model'}{hardware}, with {contents}."


def _say_what_comes_next(imported: ImportedRecipe) -> None:
    if imported.missing:
        say("\nThe launch does not give these. Set each when you run, or import again with --force and its --var:")
        width = max(len(item.key) for item in imported.missing)
        for item in imported.missing:
            say(f"  {item.key:<{width}}  {_advice(item)}")
    if imported.secrets:
        say(f"\nNo secret was copied. Before a run, export {', '.join(imported.secrets)}.")
    say("")
    if any(item.key.startswith("$") for item in imported.missing):
        say("The entries with $ may hold flags or params, so give those before the next step.")
    if "--context" in shlex.split(imported.next_command):
        say(
            "The launch names no cluster. For CONTEXT, write one from `kubectl config get-contexts`. For a cluster on\n"
            "GKE, `gcloud container clusters get-credentials NAME --location LOCATION` makes it."
        )
    say(f"Next: {imported.next_command}")


def _advice(item: Missing) -> str:
    options = " ".join(f"--var {name}=..." for name in item.variables)
    refusal = " (a run is refused without it)" if item.is_needed else ""
    return (options or item.explanation) + refusal
