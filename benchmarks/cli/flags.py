"""The `flags` group, with `list` and `explain`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import click

from benchmarks.cli.base import LazyGroup, print_json, say
from benchmarks.cli.options import ab_option, json_option, recipe_argument, recipe_options, request_from
from benchmarks.errors import InputError
from benchmarks.planning.definitions import Definitions
from benchmarks.planning.plan import make_plan
from benchmarks.reports.terminal import print_lines, print_table
from benchmarks.spec.layers import recipe_layers, site_layers
from benchmarks.spec.variant import Variant, target_of
from runner.jobset.pods import CONTAINERS
from xla_flags import Edit, find_bundle
from xla_flags.bundles import fold

EXPERIMENTS = {name: f"cli.experiments:{name}" for name in ("ablate", "bisect", "tune")}


@click.group(cls=LazyGroup, lazy=EXPERIMENTS)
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
    definitions = Definitions([*site_layers(), *(recipe_layers(recipe) if recipe else ())])
    if definitions.problems:
        raise InputError(*definitions.problems)
    known = definitions.bundles
    chosen = [known.get(fold(name)) or find_bundle(name, known) for name in names] or known.values()
    bundles = [bundle for bundle in chosen if not platform or platform in (bundle.platforms or [platform])]
    if as_json:
        print_json({"bundles": [asdict(bundle) for bundle in bundles]})
    elif names:
        print_lines(line for it in bundles for line in (f"# {it.name}: {it.purpose}", *it.flags))
    else:
        rows = (
            (
                f"{it.name}={it.parameter}" if it.parameter else it.name,
                " ".join(it.platforms) or "any",
                len(it.flags if it.parameter else it.parsed()),
                it.purpose,
            )
            for it in bundles
        )
        print_table(("bundle", "for", "flags", "purpose"), rows, ["flags"])


@flags.command()
@recipe_argument()
@recipe_options
@ab_option
@json_option
def explain(recipe: str, as_json: bool, **options: Any) -> None:
    """Show each flag's source, what it overrode, and who gets it.

    \b
    Example:
      slicebench flags explain llama.yaml --remove-xla-flag 'xla_sc_*'
    """
    plan = make_plan(request_from(recipe, options))
    for warning in plan.warnings:
        say(f"Warning: {warning}")
    if as_json:
        print_json({"variants": [_as_json(variant) for variant in plan.variants]})
    else:
        print_lines(line for variant in plan.variants for line in _explanation(variant))


def _as_json(variant: Variant) -> dict[str, Any]:
    return {
        "name": variant.name,
        "flags": [{**asdict(flag), "container": CONTAINERS[flag.role]} for flag in variant.flags.flags],
        "removed": variant.flags.removed,
        "skipped": list(_skipped(variant)),
        "params": variant.settings.params,
        "param_overrides": variant.param_notes,
    }


def _explanation(variant: Variant) -> Iterator[str]:
    placed = variant.flags.flags
    yield f"{variant.name}:" if placed else f"{variant.name}: no flags"
    width = max((len(flag.text) for flag in placed), default=0)
    for role, channel in dict.fromkeys((flag.role, flag.channel) for flag in placed):
        yield f"  {role} (container {CONTAINERS[role]}), in {channel}"
        for flag in placed:
            if (flag.role, flag.channel) == (role, channel):
                yield f"    {flag.text:{width}}  {flag.source}"
                yield from (f"      overrode {earlier}" for earlier in flag.overrode)
    yield from (f"  removed from the {line}" for line in variant.flags.removed)
    yield from (f"  skipped {line}" for line in _skipped(variant))
    yield from (f"  param {note}" for note in variant.param_notes)
    yield ""


def _skipped(variant: Variant) -> Iterator[str]:
    def why(edit: Edit) -> str:
        if edit.role and edit.role not in target_of(variant.settings).roles:
            return f"this variant has no {edit.role}"
        return "nothing matches it here" if edit.action.startswith("remove") else "this variant is not on Trainium"

    return (f"`{edit}` ({edit.origin}): {why(edit)}" for edit in variant.flags.skipped)
