"""`check`."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from benchmarks.checks.flags import CompilerChecks
from benchmarks.checks.model import TIME_LIMIT_S, Compiled, compile_model
from benchmarks.checks.plan import Checked, check_plan
from benchmarks.checks.unchecked import Unchecked, unchecked_summaries
from benchmarks.cli.base import FAILED, Command, print_json, say
from benchmarks.cli.options import (
    PATH,
    ab_option,
    json_option,
    recipe_argument,
    recipe_options,
    request_from,
    store_option,
)
from benchmarks.planning.plan import make_plan
from benchmarks.runs.snapshots import with_snapshots
from benchmarks.spec.variant import Variant
from benchmarks.text import counted, printable
from xla_flags.compilers import one_try_per_install

_MOST_NAMES = 4


@click.command(cls=Command)
@recipe_argument()
@recipe_options
@ab_option
@click.option("--libtpu", metavar="VERSION|PATH", help="The libtpu that checks TPU flags: your image's.")
@click.option("--compile", "with_model", is_flag=True, help="Compile the model too, and report its memory per chip.")
@click.option("--python", type=PATH, metavar="PATH", help="For --compile: a Python that has MaxText.")
@click.option(
    "--compile-time-limit", type=click.IntRange(1, 10**6), default=TIME_LIMIT_S, metavar="SECONDS", show_default=True
)
@store_option
@json_option
def check(recipe: str, **options: Any) -> None:
    """Find what would fail, with the real compilers and no cluster or accelerator.

    The exit status is 1 if a variant would fail, or if one of its checks could not be made.

    \b
    Example:
      slicebench check llama_pw_vs_mcjax --libtpu 0.0.53.3
    """
    if options["python"] and not options["with_model"]:
        raise click.UsageError("--python is for --compile. Add that, or leave it out.")
    plan = with_snapshots(make_plan(request_from(recipe, options)))

    def compiled(variant: Variant, libtpu: str | None) -> Compiled:
        return compile_model(variant, plan.secrets, libtpu, options["python"], options["compile_time_limit"])

    compilers = CompilerChecks(options["libtpu"], options["store"], say)
    with one_try_per_install():
        variants = list(check_plan(plan, compilers, say, compiled if options["with_model"] else None))
    if options["as_json"]:
        print_json({"variants": [it.model_dump(mode="json") for it in variants]})
    else:
        click.echo(printable("\n".join(_lines(variants))))
    if not all(it.ok for it in variants):
        sys.exit(FAILED)


def _lines(variants: Sequence[Checked]) -> Iterator[str]:
    """Variants with the same findings share a paragraph."""
    alike: dict[object, list[Checked]] = {}
    for variant in variants:
        alike.setdefault(tuple(variant.findings), []).append(variant)
    for group in alike.values():
        for variant in group[:_MOST_NAMES]:
            yield f"{variant.name}: {'ok' if variant.ok else 'not ok'}"
            yield from (f"  {line}" for line in variant.checks)
        if len(group) > _MOST_NAMES:
            yield f"and {len(group) - _MOST_NAMES:,} more variants with the same findings, which --json lists"
        summarized = [unchecked.finding for unchecked in group[0].unchecked]
        for finding in group[0].findings:
            if finding not in summarized:
                yield f"{finding.severity.capitalize()}: {finding.message}".replace("\n", "\n  ")
        yield ""
    yield from _unchecked_lines(variants)
    yield f"{sum(it.ok for it in variants):,} of {counted(len(variants), 'variant')} ok."


def _unchecked_lines(variants: Sequence[Checked]) -> Iterator[str]:
    by_variant: list[tuple[str, Unchecked]] = []
    for variant in variants:
        by_variant += [(variant.name, unchecked) for unchecked in variant.unchecked]
    for summary in unchecked_summaries(by_variant):
        yield f"Error: {summary}"
        yield ""
