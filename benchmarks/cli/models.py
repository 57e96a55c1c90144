"""The `models` command."""

import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import click

from benchmarks.catalogue import Model, find_model
from benchmarks.catalogue.model import fold
from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.options import PATH, json_option
from benchmarks.errors import InputError
from benchmarks.planning.definitions import Definitions
from benchmarks.reports.terminal import print_lines, print_table
from benchmarks.spec.layers import recipe_layers, site_layers
from benchmarks.trainers.registry import trainer_of_model
from runner.hardware.accelerators import find_accelerator
from runner.hardware.chips import CHIPS
from runner.hardware.tpus import FAMILIES, FAMILY_ALIASES
from xla_flags import Bundle, Target, resolve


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
      slicebench models llama3_1_8b_8192
    """
    definitions = Definitions([*site_layers(), *(recipe_layers(recipe) if recipe else ())])
    if definitions.problems:
        raise InputError(*definitions.problems)
    bundles = definitions.bundles
    known = definitions.models
    matching = [model for name, model in known.items() if fnmatchcase(fold(name), f"*{fold(pattern or '')}*")]
    if pattern and (not matching or fold(pattern) in map(fold, known)):
        details = _described(find_model(pattern, known), bundles)
        return print_json(details) if as_json else print_lines(_lines(details))

    chip = accelerator and _chip(accelerator)
    chosen = [it for it in matching if chip in (None, it.tuned_for) and synthetic in (None, not it.needs)]
    if as_json:
        return print_json([_described(model, bundles) for model in chosen])
    if not chosen:
        return say("No model matches. `slicebench models` lists them all.")
    figures = ("sequence", "batch/device")
    return print_table(("model", "architecture", "tuned for", *figures, "notes"), map(_row, chosen), figures)


def _chip(name: str) -> str:
    name = name.lower()
    if family := FAMILIES.get(FAMILY_ALIASES.get(name, name)):
        return family.chip or name
    if name in CHIPS:
        return name
    chip = find_accelerator(name).chip
    return chip.name if chip else name


def _fewest_slices(model: Model) -> int:
    return trainer_of_model(model).fewest_slices(model)


def _row(model: Model) -> tuple[object, ...]:
    notes = [
        *(["broken"] if model.broken else []),
        *(f"needs {name}" for name in model.needs),
        *([f"needs {_fewest_slices(model)} slices"] if _fewest_slices(model) > 1 else []),
    ]
    sizes = map(model.params.get, ("max_target_length", "per_device_batch_size"))
    return model.name, model.model_type, model.tuned_for, *sizes, ", ".join(notes)


def _described(model: Model, bundles: Mapping[str, Bundle]) -> dict[str, Any]:
    platform = CHIPS[model.tuned_for].platform if model.tuned_for else "tpu"
    plain = resolve(model.edits, Target(platform, False), bundles).flags
    on_pathways = resolve(model.edits, Target(platform, True), bundles).flags if platform == "tpu" else ()
    return {
        "name": model.name,
        "trainer": trainer_of_model(model).name,
        "model_type": model.model_type,
        "tuned_for": model.tuned_for or None,
        "origin": model.origin,
        "broken": model.broken,
        "min_slices": _fewest_slices(model),
        "needs": dict(model.needs),
        "params": dict(model.params),
        "pathways_params": dict(model.pathways_params),
        "flags": [flag.text for flag in plain],
        "pathways_flags": [f"{flag.role}:{flag.text}" for flag in on_pathways],
    }


def _lines(details: Mapping[str, Any]) -> Iterator[str]:
    moved = {f"proxy:{flag}" for flag in details["flags"]}
    extra = [flag for flag in details["pathways_flags"] if flag not in moved]
    shown = {key: value for key, value in details.items() if key != "pathways_flags"}
    for key, value in {**shown, "further flags under Pathways": extra}.items():
        if value and isinstance(value, dict):
            yield from (f"{key}:", *(f"  {name}: {json.dumps(inner)}" for name, inner in value.items()))
        elif value and isinstance(value, list):
            yield from (f"{key}:", *(f"  {flag}" for flag in value))
        elif value:
            yield f"{key}: {value}"
