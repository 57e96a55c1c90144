"""What the keys for long runs imply for the other settings, and which of their combinations are doomed."""

from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.keys.soak import ENDLESS_STEPS, Disruption
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant, target_of
from xla_flags.routing import Role

_PERIOD, _KEPT = 100, 3
_LEAST_SLACK_S, _SLACK = 3600, 0.1


def with_soak_keys_applied(settings: Settings, model: Model | None) -> Settings:
    if problems := list(_problems(settings)):
        raise InputError(*problems)
    changes: dict[str, Any] = {}
    if settings.checkpoints:
        changes["params"] = {**_checkpoint_params(settings, model), **settings.params}
    if settings.duration:
        if not settings.steps and "steps" not in settings.params:
            changes["steps"] = ENDLESS_STEPS
        # The client ends it on time. Should there be none, the cluster frees the chips. It counts a wait for nodes too.
        slack_s = max(_LEAST_SLACK_S, _SLACK * settings.duration)
        changes["time_limit"] = settings.time_limit or settings.duration + slack_s
    return settings.model_copy(update=changes) if changes else settings


def role_hit(disruption: Disruption, settings: Settings) -> Role:
    return disruption.role or ("worker" if target_of(settings).pathways else "trainer")


def checkpoint_period(settings: Settings) -> int | None:
    """Of resolved settings, where the trainer is one whose checkpoints we know."""
    period = settings.params.get("checkpoint_period")
    is_known = settings.trainer in ("builtin", "maxtext") and settings.params.get("enable_checkpointing", True) is True
    return period if is_known and isinstance(period, int) and period > 0 else None


def refuse_detached(variants: Iterable[Variant]) -> None:
    if any(it.settings.duration or it.settings.disruptions for it in variants):
        raise InputError("`duration` and `disruptions` need a client, and --detach leaves none. Use --in-cluster.")


def _checkpoint_params(settings: Settings, model: Model | None) -> dict[str, Any]:
    assert settings.checkpoints
    period, kept = settings.checkpoints.period, settings.checkpoints.kept
    if settings.trainer == "builtin":
        return {"checkpoint_period": period or _PERIOD, "checkpoints_kept": kept or _KEPT}
    if settings.trainer == "maxtext":
        own = {**model.params, **(model.pathways_params if target_of(settings).pathways else {})} if model else {}
        return {
            "enable_checkpointing": True,
            "checkpoint_period": period or own.get("checkpoint_period", _PERIOD),
            "max_num_checkpoints_to_keep": kept or own.get("max_num_checkpoints_to_keep", _KEPT),
        }
    if period or kept:
        raise InputError(
            f"`checkpoints` is for the builtin trainer and MaxText. Set `trainer: {settings.trainer}`'s own way."
        )
    return {}


def _problems(settings: Settings) -> Iterator[str]:
    if settings.duration and settings.time_limit and settings.time_limit <= settings.duration:
        yield "`time_limit` would fail the trial before its `duration` is over. Raise it, or leave it out."
    for index, it in enumerate(settings.disruptions):
        where, roles = f"disruptions[{index}]", target_of(settings).roles
        if it.role and it.role not in roles:
            yield f"{where}: this workload has no {it.role}, only {', '.join(roles)}. Leave `role` out."
        if it.at_step is not None and settings.steps and it.at_step >= settings.steps - 1:
            yield f"{where}: no step would follow step {it.at_step}, as `steps` is {settings.steps}. Raise `steps`."
        if it.after and settings.duration and it.after >= settings.duration:
            yield f"{where}: `after` is not within the `duration` of {settings.duration:g} s. Lower it."
    restarts = sum(role_hit(it, settings) == "trainer" for it in settings.disruptions)
    if restarts > settings.max_restarts:
        yield f"Each disruption of the trainer spends a restart. Set `max_restarts` to {restarts} or more."
