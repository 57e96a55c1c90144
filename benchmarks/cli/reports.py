"""Commands that take stored runs elsewhere."""

from pathlib import Path

import click

from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.options import PATH, json_option, run_argument, store_option
from benchmarks.errors import InputError
from benchmarks.reports.bigquery import TABLE, export_to_bigquery
from benchmarks.reports.content import report_of
from benchmarks.reports.exports import FORMATS
from benchmarks.reports.markdown import as_markdown
from benchmarks.reports.terminal import print_lines
from benchmarks.store.runs import Store, StoredRun
from benchmarks.text import counted

_SUFFIXES = {".md": "markdown", ".markdown": "markdown", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_SUFFIXES |= {".xml": "junit", ".html": "html", ".htm": "html"}
_STANDARD_OUTPUT = "-"


@click.command(cls=Command)
@run_argument
@click.option("--format", "kind", type=click.Choice(["html", "markdown"]), help="[default: by FILE's suffix, or html]")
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
    kind = kind or _kind_of(output, ["html", "markdown"])
    content = report_of(Store(store), run_id)
    if kind == "html":
        from benchmarks.reports.page import as_html

        text, output = as_html(content), output or f"{run_id}.html"
    else:
        text = as_markdown(content)
    _deliver(text, output, as_json, {"run": run_id, "answer": content.answer})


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
    runs = _chosen(Store(store), run_ids, recipe)
    ids = [run.record.id for run in runs]
    if bigquery is None:
        return _deliver(FORMATS[kind or _kind_of(output, list(FORMATS))](runs), output, as_json, {"runs": ids})
    project, _, dataset = bigquery.rpartition("." if "." in bigquery else ":")
    added, table = sum(export_to_bigquery(run, project, dataset) for run in runs), f"{project}.{dataset}.{TABLE}"
    if as_json:
        return print_json({"runs": ids, "table": table, "rows_added": added})
    return print_lines([f"Added {counted(added, 'row')} to {table}, which now has every finished trial."])


def _chosen(store: Store, run_ids: tuple[str, ...], recipe: str | None) -> list[StoredRun]:
    runs = [store.open(run_id) for run_id in dict.fromkeys(run_ids)]
    for run_id in store.run_ids() if recipe or not run_ids else ():
        try:
            if run_id not in run_ids and (run := store.find(run_id)) and recipe in (None, run.record.name):
                runs.append(run)
        except InputError as error:
            say(f"Warning: {error}")
    if not runs:
        raise InputError(f"There are no such runs in {store.place}. See `slicebench list`, or give --store.")
    return sorted(runs, key=lambda run: run.record.created)


def _kind_of(output: str | None, kinds: list[str]) -> str:
    suffix = Path(output or "").suffix.lower()
    if suffix and _SUFFIXES.get(suffix) not in kinds:
        raise InputError(f"The name {output} does not tell the format. Give --format: {', '.join(kinds)}.")
    return _SUFFIXES.get(suffix, kinds[0])


def _deliver(text: str, output: str | None, as_json: bool, about: dict[str, object]) -> None:
    if output in (None, _STANDARD_OUTPUT):
        return print_json({**about, "text": text}) if as_json else click.echo(text.encode(), nl=False)
    try:
        Path(output).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}. Give another --output.") from None
    return print_json({**about, "file": output}) if as_json else print_lines([output])
