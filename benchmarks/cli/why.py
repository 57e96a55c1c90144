"""The `why` command says where a step's time goes, and where two sides differ."""

import click

from benchmarks.cli.base import Command, print_json
from benchmarks.cli.options import PATH, json_option, store_option
from benchmarks.reports.files import REPORT_FORMATS, format_of, write_file
from benchmarks.reports.terminal import print_blocks
from benchmarks.store.runs import Store


@click.command(cls=Command)
@click.argument("subject", metavar="RUN|PROFILE", type=PATH)
@click.argument("other", metavar="[PROFILE]", type=PATH, required=False)
@click.option("--variant", metavar="NAME", help="Read only this variant of the run, and its baseline.")
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Also write it as a page (.html) or as Markdown (.md).")
@store_option
@json_option
def why(
    subject: str, other: str | None, variant: str | None, output: str | None, store: str | None, as_json: bool
) -> None:
    """Say where a step's time goes, and in which part two sides differ.

    A run needs profiles, which --set profile=true takes. A PROFILE is an .xplane.pb file from anywhere, or a folder
    of them, here or in gs://. Of two, the first is the baseline.

    \b
    Examples:
      slicebench why nightly-42
      slicebench why before.xplane.pb after.xplane.pb
    """
    # These load NumPy and protobuf, which the list of commands has no use for.
    from benchmarks.explaining.asking import ask_why
    from benchmarks.reports.why import why_blocks, why_report

    kind = format_of(output, REPORT_FORMATS, has_format_option=False)
    result = ask_why(subject, other, Store(store), variant)
    if as_json:
        print_json(result.as_json())
    else:
        print_blocks(why_blocks(result))
    if output is not None:
        from benchmarks.reports.markdown import as_markdown
        from benchmarks.reports.page import as_html

        render = as_html if kind == "html" else as_markdown
        write_file(output, render(why_report(result)))
