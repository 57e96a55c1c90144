"""Give a soak its defaults, apply the keys for long runs, and refuse combinations of them that cannot work."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.planning.request import Request
from benchmarks.spec.keys.soak import ENDLESS_STEPS, Disruption
from benchmarks.spec.layers import Layer
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import target_of
from benchmarks.trainers.base import Trainer
from xla_flags.routing import Role

_SOAK_DEFAULTS = Layer({"max_restarts": 10_000, "crash_loop_limit": 5, "checkpoints": {}}, "the defaults of a soak")
_LEAST_SLACK_S = 3600
_SLACK_FRACTION = 0.1


def as_soak(request: Request) -> Request:
    """Put the defaults of a soak above the site's file, and below the recipe."""
    after_the_site = 0
    for index, layer in enumerate(request.layers):
        if layer.is_site:
            after_the_site = index + 1
    layers = list(request.layers)
    layers.insert(after_the_site, _SOAK_DEFAULTS)
    return replace(request, layers=layers)


def require_length(request: Request) -> None:
    """Refuse a soak that has neither a duration nor a number of steps."""
    if not (request.sets_key("duration") or request.sets_key("steps")):
        raise InputError("A soak needs a length. Set `duration`, or on the command line give --duration 72h.")


def with_soak_keys_applied(settings: Settings, trainer: Trainer, model: Model | None) -> Settings:
    """Return the settings with the params, steps and time limit that `checkpoints` and `duration` imply."""
    problems = list(_find_problems(settings))
    if problems:
        raise InputError(*problems)
    changes: dict[str, Any] = {}
    if settings.checkpoints:
        changes["params"] = {**trainer.checkpoint_params(settings, model), **settings.params}
    if settings.duration:
        if not settings.steps and "steps" not in settings.params:
            changes["steps"] = ENDLESS_STEPS
        # The client ends the trial on time. If the client is gone, this limit makes the cluster free the chips.
        # It needs slack, because the cluster also counts the wait for nodes.
        slack_s = max(_LEAST_SLACK_S, _SLACK_FRACTION * settings.duration)
        changes["time_limit"] = settings.time_limit or settings.duration + slack_s
    if not changes:
        return settings
    return settings.model_copy(update=changes)


def role_hit(disruption: Disruption, settings: Settings) -> Role:
    """Return the role that a disruption hits. By default it is the one that holds the chips."""
    if disruption.role:
        return disruption.role
    return "worker" if target_of(settings).pathways else "trainer"


def _find_problems(settings: Settings) -> Iterator[str]:
    if settings.duration and settings.time_limit and settings.time_limit <= settings.duration:
        yield "`time_limit` would fail the trial before its `duration` is over. Raise it, or leave it out."
    restarts = 0
    for index, disruption in enumerate(settings.disruptions):
        for problem in _problems_of_disruption(disruption, settings):
            yield f"disruptions[{index}]: {problem}"
        if role_hit(disruption, settings) == "trainer":
            restarts += 1
    if restarts > settings.max_restarts:
        yield f"Each disruption of the trainer spends a restart. Set `max_restarts` to {restarts} or more."


def _problems_of_disruption(disruption: Disruption, settings: Settings) -> Iterator[str]:
    roles = target_of(settings).roles
    if disruption.role and disruption.role not in roles:
        yield f"this workload has no {disruption.role}, only {', '.join(roles)}. Leave `role` out."
    if disruption.at_step is not None and settings.steps and disruption.at_step >= settings.steps - 1:
        yield f"no step would follow step {disruption.at_step}, as `steps` is {settings.steps}. Raise `steps`."
    if disruption.after and settings.duration and disruption.after >= settings.duration:
        yield f"`after` is not within the `duration` of {settings.duration:g} s. Lower it."
