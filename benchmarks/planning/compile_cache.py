"""Turn `compile_cache` into what JAX's persistent cache needs, and refuse the settings that contradict it."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from benchmarks.errors import InputError
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import target_of
from benchmarks.trainers.registry import trainer_or_missing
from runner.settings import Volume

FOLDER_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_SWITCH_VARIABLE = "JAX_ENABLE_COMPILATION_CACHE"
_WORDS_FOR_OFF = ("n", "no", "f", "false", "off", "0")
_LOGGERS_VARIABLE = "JAX_DEBUG_LOG_MODULES"
# This logger says only whether each program hit or missed. JAX_LOG_COMPILES would also print every trace and shape.
_CACHE_LOGGER = "jax._src.lru_cache"
_DEFAULTS = {
    _SWITCH_VARIABLE: "true",
    # JAX would leave out a program that compiles within a second, so a hit would depend on the machine's load.
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
    # XLA's own cache of GPU autotuning crashes on gs://. It would also let one variant's trial speed up another's miss.
    "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none",
}


def jax_cache_of(settings: Settings) -> str | None:
    """Return the folder that the trainer's JAX is given. Pathways turns JAX's cache off, and has one of its own."""
    if not settings.compile_cache or target_of(settings).pathways:
        return None
    if trainer_or_missing(settings.trainer).why_no_compile_cache(settings):
        return None
    return settings.compile_cache


def pathways_scratch_of(settings: Settings) -> str | None:
    """Return the scratch folder that `compile_cache` gives Pathways, which keeps its own cache there."""
    if settings.pathways.scratch or not (settings.compile_cache or "").startswith("gs://"):
        return None
    # Pathways gives its folder a lifecycle rule, which must not cover JAX's entries.
    return f"{settings.compile_cache}/pathways"


def has_cold_pathways_cache(settings: Settings) -> bool:
    if settings.pathways.cold_cache is None:
        # With a shared compile cache, only the first trial of a variant would compile before its first step.
        return settings.compare_by == "first_step"
    return settings.pathways.cold_cache


def may_find_a_cache(settings: Settings) -> bool:
    """Return whether a trial could start from an earlier one's program, by `compile_cache` or in another way."""
    if target_of(settings).pathways:
        return not has_cold_pathways_cache(settings)
    trainer = trainer_or_missing(settings.trainer)
    if trainer.why_no_compile_cache(settings):
        return False
    own_folder = settings.params.get(trainer.compile_cache_param or "", trainer.default_compile_cache)
    folder = settings.compile_cache or own_folder or settings.env_of("trainer").get(FOLDER_VARIABLE)
    return bool(folder) and outlives_a_trial(str(folder), settings)


def outlives_a_trial(folder: str, settings: Settings) -> bool:
    return "://" in folder or not settings.cluster.is_named or volume_holding(folder, settings) is not None


def volume_holding(folder: str, settings: Settings) -> Volume | None:
    """Return the innermost of the pod's volumes that the folder is in."""
    volumes = [volume for volume in settings.cluster.volumes if PurePosixPath(folder).is_relative_to(volume.path)]
    return max(volumes, key=lambda volume: len(volume.path), default=None)


def with_cache_resolved(settings: Settings) -> Settings:
    """Give the cache its full path. Raises InputError if another setting names another cache, or turns it off."""
    folder = settings.compile_cache
    if not folder:
        return settings
    settings = settings.model_copy(update={"compile_cache": _full_path(folder, settings)})
    if not jax_cache_of(settings):
        return settings

    env = settings.env_of("trainer")
    other_folders: dict[str, Any] = {f"env.{FOLDER_VARIABLE}": env.get(FOLDER_VARIABLE)}
    param = trainer_or_missing(settings.trainer).compile_cache_param
    if param:
        other_folders[f"params.{param}"] = settings.params.get(param) or None
    for key, other in other_folders.items():
        if other is not None and str(other).rstrip("/") not in (folder, settings.compile_cache):
            raise InputError(f"`compile_cache` and {key} name different compile caches. Set one of them to null.")
    if str(env.get(_SWITCH_VARIABLE)).lower() in _WORDS_FOR_OFF:
        raise InputError(f"env.{_SWITCH_VARIABLE} turns off what `compile_cache` asks for. Set one of them to null.")
    return settings


def with_cache_variables(env: Mapping[str, Any], folder: str) -> dict[str, Any]:
    """Return a trainer's variables with those that turn the cache on, and make its log tell. Its own ones stay."""
    # JAX drops a logger's debug lines until it is given a level. That level also replaces TF_CPP_MIN_LOG_LEVEL.
    level = "INFO" if env.get("TF_CPP_MIN_LOG_LEVEL") == "0" else "WARNING"
    variables = {**_DEFAULTS, "JAX_LOGGING_LEVEL": level, **env, FOLDER_VARIABLE: folder}
    loggers = env.get(_LOGGERS_VARIABLE)
    if not loggers:
        variables[_LOGGERS_VARIABLE] = _CACHE_LOGGER
    elif isinstance(loggers, str) and _CACHE_LOGGER not in loggers.split(","):
        variables[_LOGGERS_VARIABLE] = f"{loggers},{_CACHE_LOGGER}"
    return variables


def _full_path(folder: str, settings: Settings) -> str:
    """JAX does not expand `~`, and a trial's working folder may be a snapshot that is deleted."""
    if folder.startswith(("gs://", "/")):
        return folder
    if settings.cluster.is_named:
        raise InputError(
            f"compile_cache: {folder} is no full path, and the trials run in pods. Give gs://BUCKET/FOLDER, or the "
            "full path of a folder in one of `cluster.volumes`."
        )
    try:
        return str(Path(folder).expanduser().absolute())
    except RuntimeError:
        raise InputError(f"compile_cache: the home folder in {folder} is not known. Give the full path.") from None
