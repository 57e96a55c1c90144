"""The commands `flags ablate`, `flags bisect` and `flags tune`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import Command
from benchmarks.cli.launching import launch_and_print
from benchmarks.cli.option_classes import Options, option
from benchmarks.cli.options import request_from
from benchmarks.cli.run_options import RunOptions
from benchmarks.experiments.designs import Ablate, AblateBy, Bisect, BisectBy, Design, Tune
from benchmarks.spec.layers import Layer

only_option = click.option(
    "--only", multiple=True, metavar="NAME", help="Take just these flags or bundles (a name or a glob); keep the rest."
)


class BudgetOptions(Options):
    trials: int | None = option(
        "--trials",
        sets="tune.trials",
        type=int,
        help="The most trials, with those that confirm the winner.  [default: 30]",
    )
    chip_hours: float | None = option("--chip-hours", sets="tune.chip_hours", type=float, help="The most chip-hours.")


class TuneOptions(BudgetOptions, RunOptions):
    pass


@click.command(cls=Command)
@recipe_argument()
@click.option("--by", type=click.Choice(get_args(AblateBy)), default="flag", show_default=True, help="The unit.")
@only_option
@click.option("--no-compiler", is_flag=True, help="With repeats=auto, do not first ask which flags change the HLO.")
@RunOptions.taken
def ablate(recipe: str, by: AblateBy, only: tuple[str, ...], no_compiler: bool, options: RunOptions) -> None:
    """Leave out each flag or bundle in turn, and rank the effects.

    \b
    Example:
      slicebench flags ablate llama.yaml --context my-gke --by bundle --set repeats=auto
    """
    _run_experiment(recipe, Ablate(by, only, use_compiler=not no_compiler), options)


@click.command(cls=Command)
@recipe_argument()
@click.option(
    "--by",
    type=click.Choice(get_args(BisectBy)),
    default="failure",
    show_default=True,
    help="What counts as bad. `check` asks the compiler alone, and needs no chips.",
)
@only_option
@click.option("--max-trials", type=click.IntRange(1), help="Give up here.  [default: enough for three culprits]")
@RunOptions.taken
def bisect(recipe: str, by: BisectBy, only: tuple[str, ...], max_trials: int | None, options: RunOptions) -> None:
    """Find the smallest set of flags that makes a run fail, slow down or change its loss.

    \b
    Example:
      slicebench flags bisect llama.yaml --context my-gke --by slowness
    """
    _run_experiment(recipe, Bisect(by, only, max_trials), options)


@click.command(cls=Command)
@recipe_argument()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the winner's recipe.  [default: RUN-tuned.yaml]",
)
@TuneOptions.taken
def tune(recipe: str, output: Path | None, options: TuneOptions) -> None:
    """Search the space under the recipe's `tune` key, confirm the winner, and write it as a recipe.

    \b
    Example:
      slicebench flags tune llama.yaml --context my-gke --chip-hours 500 -o llama-tuned.yaml
    """
    _run_experiment(recipe, Tune(output), options, options.layers_of(BudgetOptions))


def _run_experiment(recipe: str, design: Design, options: RunOptions, own_layers: Sequence[Layer] = ()) -> None:
    request = request_from(recipe, options, own_layers)
    launch_and_print(request, replace(options.for_launch(), experiment=design), options.as_json)
