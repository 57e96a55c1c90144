"""Find the steps during which MaxText takes a profile, and the folders of its profiles and its HLO dumps."""

from collections.abc import Mapping
from typing import Any

from benchmarks.spec.recipe import Settings
from benchmarks.trainers.files import HLO, HLO_GLOB, OUTPUT_DIR, PROFILE, PROFILE_GLOB, RUN_NAME, Files
from benchmarks.trainers.maxtext.pathways import is_on
from benchmarks.trainers.profiling import ProfiledSteps


def profiled_steps(params: Mapping[str, Any]) -> ProfiledSteps | None:
    """Return the steps that these params profile, or None if they take no profile."""
    if not params.get("profiler"):
        return None

    def count(name: str, default: int) -> int:
        text = str(params.get(name))
        return int(text) if text.isdecimal() else default

    return ProfiledSteps(
        first=count("skip_first_n_steps_for_profiler", 1),
        steps=count("profiler_steps", 5),
        period=count("profile_periodically_period", -1),
    )


def files_of(settings: Settings) -> dict[str, Files]:
    """Return where MaxText writes its profile and uploads its dump, if it does. A secret folder is not named."""
    params = settings.params
    base = params.get("base_output_directory", OUTPUT_DIR)
    run_name = params.get("run_name", RUN_NAME)
    if not (isinstance(base, str) and isinstance(run_name, str | int)):
        return {}
    folder = f"{base.rstrip('/')}/{run_name}"
    files = {}
    if params.get("profiler") == "xplane":
        # Most models of the catalogue take a profile, whether or not anybody wants it.
        is_asked_for = bool(settings.profile or settings.trainer_options.profile)
        files[PROFILE] = Files(f"{folder}/tensorboard", PROFILE_GLOB, is_asked_for)
    uploads = params.get("dump_hlo_gcs_dir") or f"{folder}/xla_dump"
    if is_on(params, "dump_hlo") and isinstance(uploads, str):
        files[HLO] = Files(uploads.rstrip("/"), HLO_GLOB)
    return files
