"""The `index` command writes a store as static pages."""

import click

from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.options import PATH, json_option, store_option
from benchmarks.cli.progress import Terminal
from benchmarks.cli.run_filters import FilterOptions
from benchmarks.reports.terminal import print_lines
from benchmarks.store.runs import Store
from benchmarks.text import counted


@click.command(cls=Command)
@click.option("-o", "--output", type=PATH, metavar="FOLDER", default="slicebench-index", show_default=True)
@FilterOptions.taken
@store_option
@json_option
def index(output: str, options: FilterOptions, store: str | None, as_json: bool) -> None:
    """Write one page of all runs, with reports and histories.

    Open FOLDER/index.html in a browser. The pages need no server and no network. A second call writes only the pages
    that have changed, and removes those of runs that are gone.

    \b
    Example:
      slicebench index -o results --since 90d
    """
    from benchmarks.reports.index import write_index  # Only pages need the slow template library.

    opened_store = Store(store)
    result = write_index(opened_store, output, options.run_filter(), Terminal())
    if not result.runs:
        say(f"Warning: there are no such runs in {opened_store.place}. Check --store and the filters.")
    if as_json:
        print_json(result.model_dump(mode="json"))
        return
    say(
        f"The index has {counted(result.runs, 'run')}. Of its reports and histories, {result.pages_written:,} were "
        f"written and {result.pages_removed:,} removed."
    )
    print_lines([result.file])
