"""`flags ablate`, `flags bisect` and `flags tune`."""

import os
from pathlib import Path
from typing import Any

import click

from benchmarks.cli.base import Command, say
from benchmarks.cli.execution import Design, execute, finish
from benchmarks.cli.options import Options, option_layer, recipe_argument, request_from
from benchmarks.cli.progress import Messages
from benchmarks.cli.run import run_options
from benchmarks.errors import InputError
from benchmarks.experiments import strategy_for
from benchmarks.planning.plan import Plan
from benchmarks.planning.request import Request
from benchmarks.runs.preparing import prepare
from benchmarks.runs.start import new_record, same_run
from benchmarks.spec.layers import Layer
from benchmarks.store.records import Experiment
from benchmarks.store.runs import Store, StoredRun
from benchmarks.text import counted

only_option = click.option(
    "--only", multiple=True, metavar="NAME", help="Take just these flags or bundles (a name or a glob); keep the rest."
)


@click.command(cls=Command)
@recipe_argument()
@click.option("--by", type=click.Choice(["flag", "bundle"]), default="flag", show_default=True, help="The unit.")
@only_option
@run_options
def ablate(recipe: str, by: str, only: tuple[str, ...], **options: Any) -> None:
    """Leave out each flag or bundle in turn, and rank the effects.

    \b
    Example:
      slicebench flags ablate llama.yaml --context my-gke --by bundle --set repeats=auto
    """
    from benchmarks.experiments.ablation import design

    execute(_request(recipe, options), options, _with_cost(lambda plan: design(plan, by == "bundle", only)))


@click.command(cls=Command)
@recipe_argument()
@click.option(
    "--by",
    type=click.Choice(["failure", "slowness", "loss", "check"]),
    default="failure",
    show_default=True,
    help="What counts as bad. `check` asks the compiler alone, and needs no chips.",
)
@only_option
@click.option("--max-trials", type=click.IntRange(1), help="Give up here.  [default: enough for three culprits]")
@run_options
def bisect(recipe: str, by: str, only: tuple[str, ...], max_trials: int | None, **options: Any) -> None:
    """Find the smallest set of flags that makes a run fail, slow down or change its loss.

    \b
    Example:
      slicebench flags bisect llama.yaml --context my-gke --by slowness
    """
    from benchmarks.experiments.bisection import design

    if by == "check":
        return _bisect_by_check(_request(recipe, options), only, options)
    return execute(_request(recipe, options), options, _with_cost(lambda plan: design(plan, by, only, max_trials)))


@click.command(cls=Command)
@recipe_argument()
@click.option("--trials", type=int, help="The most trials, with those that confirm the winner.  [default: 30]")
@click.option("--chip-hours", type=float, help="The most chip-hours.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the winner's recipe.  [default: RUN-tuned.yaml]",
)
@run_options
def tune(recipe: str, trials: int | None, chip_hours: float | None, output: Path | None, **options: Any) -> None:
    """Search the space under the recipe's `tune` key, confirm the winner, and write it as a recipe.

    \b
    Example:
      slicebench flags tune llama.yaml --context my-gke --chip-hours 500 -o llama-tuned.yaml
    """
    from benchmarks.experiments.tuning import design
    from xla_flags.compilers import one_try_per_install

    if output and not os.access(output.parent, os.W_OK):
        raise InputError(f"--output {output}: its folder is missing or cannot be written. Choose another.")
    given = (("--trials", "tune.trials", trials), ("--chip-hours", "tune.chip_hours", chip_hours))
    request = _request(recipe, options, *(option_layer(*it) for it in given if it[-1] is not None))

    def designed(plan: Plan) -> tuple[Plan, Experiment]:
        return design(plan, _libtpu_for(plan, options), str(output.absolute()) if output else None, say)

    for_check = options["libtpu"] if options["check"] else None  # it screens points either way
    with one_try_per_install():
        execute(request, {**options, "libtpu": for_check}, _with_cost(designed), after=deliver)


def deliver(run: StoredRun) -> None:
    strategy_for(run.record).deliver(run, Messages())


def _libtpu_for(plan: Plan, options: Options) -> str | None:
    """The one that `check` would take."""
    from benchmarks.checks.which_compiler import Chooser

    return Chooser(options["libtpu"], options["store"]).choice(plan.variants[0]).libtpu


def _request(recipe: str, options: Options, *overrides: Layer) -> Request:
    if options["ab"]:
        raise InputError("An experiment makes its own comparisons. Drop --ab; the flag edits still apply.")
    return request_from(recipe, options, overrides)


def _with_cost(design: Design) -> Design:
    def designed(plan: Plan) -> tuple[Plan, Experiment | None]:
        plan, experiment = design(plan)
        strategy = strategy_for(new_record(plan, None, None, experiment))
        trials, chips = strategy.most_trials(), max(variant.chips for variant in plan.variants)
        cost = f"{trials} trials of {counted(chips, 'chip')}"
        chip_hours = strategy.most_chip_hours()
        if chip_hours:
            cost += f", or {chip_hours:g} chip-hours if that comes first"
        elif all(limits := [variant.settings.time_limit or 0 for variant in plan.variants]):
            cost += f", which is {trials * chips * max(limits) / 3600:,.1f} chip-hours at the time limit"
        say(f"Greatest cost: {cost}.")
        if any(it.settings.objectives.model_fields_set - {"finite_loss"} for it in plan.variants):
            say("Warning: an experiment does not judge `objectives`. Use `run` or `soak` for that.")
        return plan, experiment

    return designed


def _bisect_by_check(request: Request, only: tuple[str, ...], options: Options) -> None:
    from benchmarks.experiments.bisection import design_by_check
    from benchmarks.runs.read import store_conclusion
    from xla_flags.compilers import one_try_per_install

    if options["dry_run"]:
        raise InputError("--by check runs no trials, so --dry-run has nothing to print. Drop it.")
    store = Store(options["store"])
    plan = prepare(request, Messages())
    with one_try_per_install():
        plan, experiment = design_by_check(plan, only, _libtpu_for(plan, options), say)
    record = new_record(plan, options["run_id"], store, experiment)
    run = store.create(record) or same_run(store, record)
    assert run
    store_conclusion(run)
    finish(run, options)
