"""`soak`, and the recipe modules for long runs."""

from dataclasses import replace
from typing import Any

import click

from benchmarks.cli.base import Command, say
from benchmarks.cli.execution import Design, execute
from benchmarks.cli.options import Options, option_layer, recipe_argument, request_from, together
from benchmarks.cli.run import run_options
from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan
from benchmarks.planning.request import Request
from benchmarks.spec.keys.soak import ENDLESS_STEPS
from benchmarks.spec.layers import Layer
from benchmarks.trainers.registry import trainer_or_missing

_DEFAULTS = Layer({"max_restarts": 10_000, "crash_loop_limit": 5, "checkpoints": {}}, "the defaults of a soak")

duration_option = click.option("--duration", metavar="TIME", help="How long each trial runs, such as 90s, 72h or 2w.")
soak_options = together(duration_option, run_options)


@click.command(cls=Command)
@recipe_argument()
@soak_options
def soak(recipe: str, **options: Any) -> None:
    """Run a recipe for a long time, through restarts, and account for its goodput.

    This is `run` with 10,000 restarts and with checkpoints, unless the recipe says otherwise.

    \b
    Example:
      slicebench soak llama.yaml --duration 72h --context my-gke --set objectives.min_goodput=0.9
    """
    request = request_from(recipe, options)
    if not (options["duration"] or sets(request, "duration") or sets(request, "steps")):
        raise InputError("A soak needs a length. Give --duration, such as --duration 72h, or set `duration`.")
    execute_soak(request, options)


def execute_soak(
    request: Request, options: Options, design: Design = lambda plan: (plan, None), **keywords: Any
) -> None:
    execute(as_soak(request, options), options, lambda plan: design(warned_of(plan)), **keywords)


def as_soak(request: Request, options: Options) -> Request:
    after_the_site = max((index + 1 for index, layer in enumerate(request.layers) if layer.is_site), default=0)
    duration = [option_layer("--duration", "duration", options["duration"])] if options["duration"] else []
    return replace(
        request,
        layers=[*request.layers[:after_the_site], _DEFAULTS, *request.layers[after_the_site:]],
        overrides=[*duration, *request.overrides],
    )


def sets(request: Request, key: str) -> bool:
    data = [layer.data for layer in (*request.layers, *request.overrides) if not layer.is_site]
    maps = [*data, *(it["matrix"] for it in data if isinstance(it.get("matrix"), dict))]
    return any(it.get(key) for it in maps)


def warned_of(plan: Plan) -> Plan:
    all_settings = [variant.settings for variant in plan.variants]
    if steps := [it.steps for it in all_settings if it.duration and it.steps and it.steps < ENDLESS_STEPS]:
        say(
            f"Note: it ends after {steps[0]:,} steps if they come before its duration. Lift that with --set steps=null."
        )
    if any(
        it.cluster.is_named and trainer_or_missing(it.trainer).checkpoint_period(it) and not it.output_dir
        for it in all_settings
    ):
        say("Warning: with no `output_dir`, checkpoints go with their pod, and every restart begins at step 0.")
    return plan
