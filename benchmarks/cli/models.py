"""The `models` command lists the catalogue, or shows one model."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import click

from benchmarks.catalogue import Model
from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.options import PATH, json_option
from benchmarks.planning.models_and_bundles import (
    checked_definitions,
    choose_models,
    describe_model,
    fewest_slices,
    names_one_model,
)
from benchmarks.reports.terminal import print_lines, print_table
from benchmarks.spec.layers import recipe_layers, site_layers
from benchmarks.trainers.registry import trainer_of_model


@click.command(cls=Command)
@click.argument("pattern", required=False)
@click.option("--accelerator", metavar="NAME", help="Only those tuned for it, such as v6e or v5p-128.")
@click.option("--synthetic/--real-data", default=None, help="Only those that need no data set, or those that do.")
@click.option(
    "--recipe", "--file", "recipe", type=PATH, metavar="FILE", help="Include the models under this file's `models:`."
)
@json_option
def models(
    pattern: str | None, accelerator: str | None, synthetic: bool | None, recipe: str | None, as_json: bool
) -> None:
    """List the catalogue. PATTERN is part of a name, or a glob; a whole name shows that model.

    \b
    Examples:
      slicebench models llama3 --accelerator v6e
      slicebench models ironwood
      slicebench models llama3_1_8b_8192
    """
    layers = site_layers()
    if recipe:
        layers += recipe_layers(recipe)
    definitions = checked_definitions(layers)
    if pattern and names_one_model(definitions.models, pattern):
        details = describe_model(definitions.model(pattern), definitions.bundles)
        if as_json:
            print_json(details)
        else:
            print_lines(_detail_lines(details))
        return

    chosen = choose_models(definitions.models, pattern, accelerator, synthetic)
    if as_json:
        print_json([describe_model(model, definitions.bundles) for model in chosen])
    elif chosen:
        figures = ("sequence", "batch/device")
        print_table(("model", "architecture", "tuned for", *figures, "notes"), map(_row, chosen), figures)
    else:
        say("No model matches. `slicebench models` lists them all.")


def _row(model: Model) -> tuple[object, ...]:
    notes = []
    if model.broken:
        notes.append("broken")
    notes += [f"needs {name}" for name in model.needs]
    slices = fewest_slices(model)
    if slices > 1:
        notes.append(f"needs {slices} slices")
    sequence_length, batch_per_device = trainer_of_model(model).sequence_length_and_batch(model)
    tuned_for = model.accelerator or model.tuned_for
    return model.name, model.model_type, tuned_for, sequence_length, batch_per_device, ", ".join(notes)


def _detail_lines(details: Mapping[str, Any]) -> Iterator[str]:
    shown = dict(details)
    pathways_flags = shown.pop("pathways_flags")
    # Under Pathways the proxy gets the model's usual flags, which need not be listed twice.
    usual_flags = {f"proxy:{flag}" for flag in details["flags"]}
    shown["further flags under Pathways"] = [flag for flag in pathways_flags if flag not in usual_flags]
    for key, value in shown.items():
        if not value:
            continue
        if isinstance(value, dict):
            yield f"{key}:"
            for name, entry in value.items():
                yield f"  {name}: {json.dumps(entry)}"
        elif isinstance(value, list):
            yield f"{key}:"
            for flag in value:
                yield f"  {flag}"
        else:
            yield f"{key}: {value}"
