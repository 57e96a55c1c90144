"""The `check` command finds what would fail, before it takes an accelerator."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from benchmarks.checks.model import TIME_LIMIT_S
from benchmarks.checks.plan import Checked
from benchmarks.checks.unchecked import Unchecked, unchecked_summaries
from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import FAILED, Command, print_json
from benchmarks.cli.options import PATH, AbOptions, ClusterOptions, json_option, request_from, store_option
from benchmarks.cli.progress import Terminal
from benchmarks.runs.check import LONGEST_COMPILE_TIME_LIMIT_S, CheckOptions, check_request
from benchmarks.text import counted, printable
from runner.forecast import ANSWERS, spoken

_MOST_NAMES = 4


class _Options(AbOptions, ClusterOptions):
    @property
    def asks_cluster(self) -> bool:
        return self.context is not None or self.kubeconfig is not None or self.on_cluster


@click.command(cls=Command)
@recipe_argument()
@_Options.taken
@click.option("--libtpu", metavar="VERSION|PATH", help="The libtpu that checks TPU flags: your image's.")
@click.option("--compile", "with_model", is_flag=True, help="Compile the model too, and report its memory per chip.")
@click.option("--python", type=PATH, metavar="PATH", help="For --compile: a Python that has MaxText.")
@click.option(
    "--compile-time-limit",
    type=click.IntRange(1, LONGEST_COMPILE_TIME_LIMIT_S),
    default=TIME_LIMIT_S,
    metavar="SECONDS",
    show_default=True,
)
@store_option
@json_option
def check(
    recipe: str,
    libtpu: str | None,
    with_model: bool,
    python: str | None,
    compile_time_limit: int,
    store: str | None,
    as_json: bool,
    options: _Options,
) -> None:
    """Find what would fail, with the real compilers and no accelerator.

    It checks the flags, the trainer's params, and whether the model fits the chips' memory.

    With --context, --kubeconfig or --on-cluster, it also says whether that cluster would schedule each variant: yes,
    not now, cannot tell, or never. That changes nothing on the cluster.

    The exit status is 1 if a variant would fail or would never be scheduled, or if a compiler could not check it.

    \b
    Examples:
      slicebench check llama_pw_vs_mcjax --libtpu 0.0.53.3
      slicebench check llama_pw_vs_mcjax --context my-gke
    """
    if python and not with_model:
        raise click.UsageError("--python is for --compile. Add that, or leave it out.")
    check_options = CheckOptions(libtpu, store, with_model, python, compile_time_limit, options.asks_cluster)
    result = check_request(request_from(recipe, options), check_options, Terminal())
    if as_json:
        print_json(result.as_json())
    else:
        click.echo(printable("\n".join(_lines(result.variants))))
    if not result.ok:
        sys.exit(FAILED)


def _lines(variants: Sequence[Checked]) -> Iterator[str]:
    by_findings: dict[object, list[Checked]] = {}
    for variant in variants:
        by_findings.setdefault((tuple(variant.findings), _note(variant)), []).append(variant)
    for group in by_findings.values():
        yield from _paragraph(group)
        yield ""
    yield from _unchecked_lines(variants)
    yield from _scheduling_lines(variants)
    passed = sum(variant.ok for variant in variants)
    yield f"{passed:,} of {counted(len(variants), 'variant')} ok."


def _paragraph(group: Sequence[Checked]) -> Iterator[str]:
    """Yield the lines for variants that have the same findings."""
    for variant in group[:_MOST_NAMES]:
        yield f"{variant.name}: {'ok' if variant.ok else 'not ok'}"
        for line in variant.checks:
            yield f"  {line}"
    if len(group) > _MOST_NAMES:
        yield f"and {len(group) - _MOST_NAMES:,} more variants with the same findings, which --json lists"
    shown_at_the_end = [unchecked.finding for unchecked in group[0].unchecked]
    for finding in group[0].findings:
        if finding not in shown_at_the_end:
            message = finding.message.replace("\n", "\n  ")
            yield f"{finding.severity.capitalize()}: {message}"
    note = _note(group[0])
    if note:
        yield "Note: " + note.replace("\n", "\n  ")


def _note(variant: Checked) -> str | None:
    return variant.defaults.note if variant.defaults else None


def _scheduling_lines(variants: Sequence[Checked]) -> Iterator[str]:
    """A variant is ok even if it cannot be told whether it would be scheduled, so the answers get their own line."""
    counts = Counter(variant.scheduling.answer for variant in variants if variant.scheduling)
    if counts:
        parts = [f"{spoken(answer)} for {counts[answer]:,}" for answer in ANSWERS if counts[answer]]
        yield f"Would the cluster schedule them? {', '.join(parts).capitalize()}."


def _unchecked_lines(variants: Sequence[Checked]) -> Iterator[str]:
    by_variant: list[tuple[str, Unchecked]] = []
    for variant in variants:
        by_variant += [(variant.name, unchecked) for unchecked in variant.unchecked]
    for summary in unchecked_summaries(by_variant):
        yield f"Error: {summary}"
        yield ""
