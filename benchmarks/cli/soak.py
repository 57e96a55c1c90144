"""The `soak` command."""

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import Command
from benchmarks.cli.launching import launch_and_print
from benchmarks.cli.options import request_from
from benchmarks.cli.run_options import DurationOption, RunOptions
from benchmarks.planning.soak import as_soak, require_length


class SoakOptions(DurationOption, RunOptions):
    pass


@click.command(cls=Command)
@recipe_argument()
@SoakOptions.taken
def soak(recipe: str, options: SoakOptions) -> None:
    """Run a recipe for a long time, through restarts, and account for its goodput.

    This is `run` with 10,000 restarts and with checkpoints, unless the recipe says otherwise.

    \b
    Example:
      slicebench soak llama.yaml --duration 72h --context my-gke --set objectives.min_goodput=0.9
    """
    request = request_from(recipe, options, options.layers_of(DurationOption))
    require_length(request)
    launch_and_print(as_soak(request), options.for_launch(), options.as_json)
