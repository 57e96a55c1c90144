"""Merge the params of a MaxText variant from all the places that give them."""

from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.catalogue import Model
from benchmarks.spec.keys.artifacts import Profile, window_of
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import target_of
from benchmarks.trainers.base import process_count, users_params
from benchmarks.trainers.maxtext.options import MaxTextOptions
from benchmarks.trainers.maxtext.pathways import elastic_params, is_on
from benchmarks.trainers.maxtext.profiling import profiled_steps

BASE_PATHWAYS_PARAMS = {
    "checkpoint_storage_use_ocdbt": False,
    "checkpoint_storage_use_zarr3": False,
    "enable_pathways_goodput": True,
    "enable_goodput_recording": True,
    "enable_single_controller": True,
    "metrics_file": "metrics.txt",
    "goodput_upload_interval_seconds": 30,
}


def merge_params(settings: Settings, model: Model | None, steps: int) -> tuple[dict[str, Any], list[str]]:
    """Return the final params without `steps`, and a note for each value that overrode another."""
    params: dict[str, Any] = {}
    sources: dict[str, str] = {}
    notes = []
    for source, given in _params_by_source(settings, model, steps):
        for name, value in given.items():
            if params.get(name, value) != value:
                notes.append(f"{name} from {source} overrode {params[name]} from {sources[name]}")
            params[name] = value
            sources[name] = source
    return {name: value for name, value in params.items() if value is not None and name != "steps"}, notes


def uploads_dumps(settings: Settings) -> bool:
    """Say whether MaxText itself copies HLO dumps to the output bucket."""
    return (settings.output_dir or "").startswith("gs://") and not target_of(settings).pathways


def _params_by_source(settings: Settings, model: Model | None, steps: int) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield each source's name and its params. The strongest comes last."""
    options: MaxTextOptions = settings.trainer_options
    if model:
        yield "the model", {**model.params, "model_name": model.model_type}
        if _ends_before_models_profile(settings, model, steps):
            yield "`steps`, which ends before the profile would begin,", {"profiler": None}
    if target_of(settings).pathways:
        yield "the base Pathways params", BASE_PATHWAYS_PARAMS
        if model:
            yield "the model's Pathways params", model.pathways_params
        yield from _elastic_params_by_source(settings, model)
    yield "the accelerator", _hardware_params(settings)
    if options.hlo_dump and uploads_dumps(settings):
        yield "maxtext.hlo_dump", {"dump_hlo": True}
    elif options.hlo_dump:
        # A program that comes from the cache is not compiled, and so it is not dumped.
        yield "maxtext.hlo_dump", {"jax_cache_dir": ""}
    yield "maxtext.profile", _profile_params(options.profile)
    yield "`profile`", _profile_params(settings.profile)
    yield "params", settings.params
    if settings.framework == "pathways":
        yield "pathways.params", settings.pathways.params


def _elastic_params_by_source(settings: Settings, model: Model | None) -> Iterator[tuple[str, Mapping[str, Any]]]:
    models_params = {**model.params, **model.pathways_params} if model else {}
    own_params = users_params(settings)
    elastic = elastic_params(settings, {**models_params, **own_params})
    yield "pathways.elastic_slices", elastic
    if is_on({**models_params, **elastic, **own_params}, "elastic_enabled"):
        yield "elastic training, which must not be profiled,", {"profiler": None}


def _ends_before_models_profile(settings: Settings, model: Model, steps: int) -> bool:
    own_params = users_params(settings)
    if own_params.keys() & {"profiler", "skip_first_n_steps_for_profiler"}:
        return False
    profiled = profiled_steps({**model.params, **own_params})
    return profiled is not None and profiled.first >= steps


def _hardware_params(settings: Settings) -> dict[str, Any]:
    platform = settings.hardware.platform
    if platform == "tpu":
        return {}
    params: dict[str, Any] = {"hardware": platform}
    if process_count(settings) == 1:
        params["skip_jax_distributed_system"] = True
    return params


def _profile_params(profile: bool | Profile | None) -> dict[str, Any]:
    if profile is None:
        return {}
    window = window_of(profile)
    if window is None:
        return {"profiler": None}
    return {"profiler": "xplane", "skip_first_n_steps_for_profiler": window.first_step, "profiler_steps": window.steps}
