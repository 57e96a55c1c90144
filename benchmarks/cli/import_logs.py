"""The command `import-logs`."""

from collections.abc import Sequence

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import Command
from benchmarks.cli.launching import print_run
from benchmarks.cli.option_classes import option
from benchmarks.cli.options import PATH, AbOptions, JsonOption, StoreOption, request_from
from benchmarks.cli.progress import Terminal


class ImportLogsOptions(AbOptions, StoreOption, JsonOption):
    variant: str | None = option("--variant", metavar="NAME", help="The variant that all the files belong to.")
    workloads: Sequence[str] = option(
        "--workload",
        multiple=True,
        metavar="[VARIANT=]NAME",
        help="Take only this workload from the files. NAME may be a pattern.",
    )
    date: str | None = option(
        "--date", metavar="DATE", help="When the run was made, such as 2026-03-14.  [default: the logs' own date]"
    )
    separate: bool = option(
        "--separate", is_flag=True, help="Take files for separate runs, even if they look like copies or hosts of one."
    )
    run_id: str | None = option("--run-id", metavar="ID", help="Name the run.")


@click.command("import-logs", cls=Command)
@recipe_argument()
@click.argument("files", metavar="[VARIANT=]FILE...", nargs=-1, required=True, type=PATH)
@ImportLogsOptions.taken
def import_logs(recipe: str, files: Sequence[str], options: ImportLogsOptions) -> None:
    """Make a run from the logs of runs made elsewhere.

    The recipe says what ran. A file is a plain log, the output of `kubectl logs`, a download from Cloud Logging as JSON
    or CSV, or MaxText's metrics file. It may also be a folder, a pattern, or - for standard input. Each execution that
    the files show becomes one trial. Nothing is launched.

    \b
    Example:
      slicebench import-logs llama.yaml march-1.log march-2.log --run-id march
      slicebench import-logs remat.yaml 'full=logs/full-*.json' 'minimal=logs/minimal-*.json'
    """
    from benchmarks.runs.imported import run
    from benchmarks.runs.imported.choice import Given

    import_options = run.ImportOptions(
        files=[Given(file, options.variant) for file in files],
        workloads=[Given(workload, options.variant) for workload in options.workloads],
        date=options.date,
        separate=options.separate,
        run_id=options.run_id,
        store=options.store,
    )
    print_run(run.import_logs(request_from(recipe, options), import_options, Terminal()), options.as_json)
