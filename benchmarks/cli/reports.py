"""The `report` and `export` commands write stored runs in other formats."""

import click

from benchmarks.cli.arguments import run_argument
from benchmarks.cli.base import Command, print_json
from benchmarks.cli.options import PATH, json_option, store_option
from benchmarks.cli.progress import Terminal
from benchmarks.errors import InputError
from benchmarks.reports.bigquery import TABLE, export_to_bigquery
from benchmarks.reports.content import report_of
from benchmarks.reports.exports import FORMATS
from benchmarks.reports.files import REPORT_FORMATS, format_of, write_file
from benchmarks.reports.markdown import as_markdown
from benchmarks.reports.terminal import print_lines
from benchmarks.runs.listing import choose_runs
from benchmarks.store.runs import Store, StoredRun
from benchmarks.text import counted

_STANDARD_OUTPUT = "-"


@click.command(cls=Command)
@run_argument
@click.option("--format", "kind", type=click.Choice(REPORT_FORMATS), help="[default: by FILE's suffix, or html]")
@click.option(
    "-o", "--output", type=PATH, metavar="FILE", help="- is standard output.  [default: RUN.html; for Markdown, -]"
)
@store_option
@json_option
def report(run_id: str, kind: str | None, output: str | None, store: str | None, as_json: bool) -> None:
    """Write a run's report: one self-contained HTML page, or Markdown for a pull request.

    \b
    Examples:
      slicebench report nightly-42
      slicebench report nightly-42 --format markdown | gh pr comment --body-file -
    """
    kind = kind or format_of(output, REPORT_FORMATS)
    content = report_of(Store(store), run_id)
    if kind == "html":
        from benchmarks.reports.page import as_html  # Only the page needs the slow chart library.

        text = as_html(content)
        output = output or f"{content.run}.html"
    else:
        text = as_markdown(content)
    _print_or_write(text, output, as_json, {"run": content.run, "answer": content.answer})


@click.command(cls=Command)
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@click.option("--recipe", metavar="NAME", help="Every run of this recipe.")
@click.option("--format", "kind", type=click.Choice(list(FORMATS)), help="[default: by FILE's suffix, or csv]")
@click.option("-o", "--output", type=PATH, metavar="FILE", help="[default: standard output]")
@click.option("--bigquery", metavar="PROJECT.DATASET", help=f"Add the trials to its table {TABLE}, each once.")
@store_option
@json_option
def export(
    run_ids: tuple[str, ...],
    recipe: str | None,
    kind: str | None,
    output: str | None,
    bigquery: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Export trials as CSV, JSON Lines or JUnit, or to BigQuery. With no RUN, a file gets every stored run.

    \b
    Examples:
      slicebench export --recipe nightly -o nightly.csv
      slicebench export nightly-42 --bigquery my-project.benchmarks
    """
    if bigquery is not None and (kind or output):
        raise InputError("--bigquery writes no file. Leave out --format and --output, or export twice.")
    if bigquery is not None and not (run_ids or recipe):
        raise InputError("Name the runs to send to BigQuery, or give --recipe.")
    runs = choose_runs(Store(store), run_ids, recipe, Terminal())
    if bigquery is not None:
        _send_to_bigquery(runs, bigquery, as_json)
        return
    kind = kind or format_of(output, list(FORMATS))
    text = FORMATS[kind](runs)
    _print_or_write(text, output, as_json, {"runs": [run.record.id for run in runs]})


def _send_to_bigquery(runs: list[StoredRun], destination: str, as_json: bool) -> None:
    separator = "." if "." in destination else ":"
    project, _, dataset = destination.rpartition(separator)
    rows_added = 0
    for run in runs:
        rows_added += export_to_bigquery(run, project, dataset)
    table = f"{project}.{dataset}.{TABLE}"
    if as_json:
        print_json({"runs": [run.record.id for run in runs], "table": table, "rows_added": rows_added})
    else:
        print_lines([f"Added {counted(rows_added, 'row')} to {table}, which now has every finished trial."])


def _print_or_write(text: str, output: str | None, as_json: bool, other_json_keys: dict[str, object]) -> None:
    if output is None or output == _STANDARD_OUTPUT:
        if as_json:
            print_json({**other_json_keys, "text": text})
        else:
            click.echo(text.encode(), nl=False)
        return
    write_file(output, text)
    if as_json:
        print_json({**other_json_keys, "file": output})
    else:
        print_lines([output])
