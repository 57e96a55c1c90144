"""The `flags` group lists bundles and explains a recipe's flags.

The compiler's own flags are in compiler_flags.py, and the experiments in experiments.py.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import LazyGroup, print_json
from benchmarks.cli.options import AbOptions, json_option, request_from
from benchmarks.cli.progress import Terminal
from benchmarks.planning.flag_explanation import explain_flags, flag_warnings, skipped_edits
from benchmarks.planning.models_and_bundles import checked_definitions, choose_bundles
from benchmarks.planning.plan import make_plan
from benchmarks.reports.terminal import print_lines, print_table
from benchmarks.spec.layers import recipe_layers, site_layers
from benchmarks.spec.variant import Variant
from runner.jobset.pods import CONTAINERS
from xla_flags import Bundle, PlacedFlag
from xla_flags.routing import Channel, Role

COMPILER_FLAGS = {name: f"cli.compiler_flags:{name}" for name in ("search", "diff")}
EXPERIMENTS = {name: f"cli.experiments:{name}" for name in ("ablate", "bisect", "tune")}


@click.group(cls=LazyGroup, lazy=COMPILER_FLAGS | EXPERIMENTS)
def flags() -> None:
    """Look at compiler flags, and experiment with them.

    \b
    Example:
      slicebench flags explain llama.yaml
    """


@flags.command("list")
@click.argument("names", nargs=-1)
@click.option("--recipe", metavar="RECIPE", help="Include this recipe's own bundles.")
@click.option("--platform", type=click.Choice(["tpu", "gpu", "neuron", "cpu"]))
@json_option
def list_bundles(names: tuple[str, ...], recipe: str | None, platform: str | None, as_json: bool) -> None:
    """List the bundles, or show the flags of those named.

    \b
    Example:
      slicebench flags list host_offload
    """
    layers = site_layers()
    if recipe:
        layers += recipe_layers(recipe)
    definitions = checked_definitions(layers)
    bundles = choose_bundles(definitions.bundles, names, platform)
    if as_json:
        print_json({"bundles": [asdict(bundle) for bundle in bundles]})
    elif names:
        for bundle in bundles:
            print_lines([f"# {bundle.name}: {bundle.purpose}", *bundle.flags])
    else:
        print_table(("bundle", "for", "flags", "purpose"), map(_row, bundles), ["flags"])


def _row(bundle: Bundle) -> tuple[object, ...]:
    if bundle.parameter:
        name = f"{bundle.name}={bundle.parameter}"
        flag_count = len(bundle.flags)  # They cannot be parsed until the parameter has a value.
    else:
        name = bundle.name
        flag_count = len(bundle.parsed())
    platforms = " ".join(bundle.platforms) or "any"
    return name, platforms, flag_count, bundle.purpose


@flags.command()
@recipe_argument()
@AbOptions.taken
@json_option
def explain(recipe: str, as_json: bool, options: AbOptions) -> None:
    """Show each flag's source, what it overrode, and who gets it.

    \b
    Example:
      slicebench flags explain llama.yaml --remove-xla-flag 'xla_sc_*'
    """
    plan = make_plan(request_from(recipe, options))
    listener = Terminal()
    for warning in flag_warnings(plan):
        listener.warn(warning)
    if as_json:
        print_json({"variants": [explain_flags(variant) for variant in plan.variants]})
    else:
        for variant in plan.variants:
            print_lines(_explanation(variant))


def _explanation(variant: Variant) -> Iterator[str]:
    if variant.flags.flags:
        yield f"{variant.name}:"
        yield from _flag_lines(variant.flags.flags)
    else:
        yield f"{variant.name}: no flags"
    for line in variant.flags.removed:
        yield f"  removed from the {line}"
    for line in skipped_edits(variant):
        yield f"  skipped {line}"
    for note in variant.param_notes:
        yield f"  param {note}"
    yield ""


def _flag_lines(placed_flags: Sequence[PlacedFlag]) -> Iterator[str]:
    by_destination: dict[tuple[Role, Channel], list[PlacedFlag]] = {}
    for flag in placed_flags:
        by_destination.setdefault((flag.role, flag.channel), []).append(flag)
    width = max(len(flag.text) for flag in placed_flags)
    for (role, channel), group in by_destination.items():
        yield f"  {role} (container {CONTAINERS[role]}), in {channel}"
        for flag in group:
            yield f"    {flag.text:{width}}  {flag.source}"
            for earlier in flag.overrode:
                yield f"      overrode {earlier}"
