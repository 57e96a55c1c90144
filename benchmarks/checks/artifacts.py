"""Find out before a run whether its profile can be taken, and whether its files will be within reach."""

from collections import defaultdict
from collections.abc import Iterator

from benchmarks.planning.artifacts import is_shared_by_trials, named_files, place_of
from benchmarks.planning.compile_cache import FOLDER_VARIABLE, may_find_a_cache
from benchmarks.planning.trials import OUTPUT_IN_PODS
from benchmarks.spec.keys.metrics import CHIP_TIME
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant, target_of
from benchmarks.text import counted
from benchmarks.trainers.files import HLO, OUTPUT_DIR, PROFILE, Files
from benchmarks.trainers.profiling import STEPS_AFTER_A_PROFILE, ProfiledSteps
from benchmarks.trainers.registry import trainer_of

_FEWEST_TIMED_STEPS = 3
_PATHWAYS_NEEDS_A_BUCKET = (
    "Pathways' profiler raises an error unless its folder is gs://BUCKET/FOLDER. Set `output_dir` to such an address, "
    "or turn the profiler off."
)
_OUT_OF_REACH = {
    "pod": (
        "go to the pod's own disk, and are lost with it, unless something else mounts their folder. Set `output_dir` "
        "to gs://BUCKET/FOLDER."
    ),
    "volume": (
        "go to a volume. They outlive the pod, but cannot be listed from here, so the result will not link them. For "
        "that, set `output_dir` to gs://BUCKET/FOLDER."
    ),
    "other": "cannot be listed, so the result will not link them. For that, set `output_dir` to gs://BUCKET/FOLDER.",
}
_SHARED = (
    "go to a folder that is the same for every trial, so the result will not link them. Choose their folder with "
    "`output_dir`, and not with params."
)


def artifact_warnings(variant: Variant) -> Iterator[str]:
    settings = variant.settings
    files_by_name = named_files(variant)
    yield from _about_the_places(files_by_name, settings)
    if HLO in files_by_name and not settings.compile_cache and may_find_a_cache(settings):
        yield (
            "A trial that finds its program in a compile cache compiles nothing, and so leaves no HLO dump. "
            f"{_how_to_do_without_a_cache(variant)}"
        )
    if _lacks_a_bucket_for_pathways(variant) and not _is_profile_certain(variant):
        yield _PATHWAYS_NEEDS_A_BUCKET
    if settings.profile:
        yield from _about_the_profile(variant)


def profile_blockers(variant: Variant) -> Iterator[str]:
    """Yield the reasons why a run with `profile` would give no profile, or no step time."""
    settings = variant.settings
    trainer = trainer_of(variant)
    profiled = trainer.profiled_steps(variant) if settings.profile else None
    if profiled is None:
        return
    if _lacks_a_bucket_for_pathways(variant) and _is_profile_certain(variant):
        yield _PATHWAYS_NEEDS_A_BUCKET
    steps = settings.steps
    if not steps:
        return
    advice = f"Raise `steps` to {_enough_steps(profiled, settings)} or more, or change `profile`."
    if profiled.first >= steps:
        yield f"The profile would begin at step {profiled.first}, after the last of {counted(steps, 'step')}. {advice}"
    elif not trainer.stops_by_itself and profiled.first + profiled.steps >= steps:
        yield f"The trainer would be stopped after {counted(steps, 'step')}, before it writes its profile. {advice}"
    elif not _timed_steps(profiled, settings, steps) and settings.compare_by == CHIP_TIME.name:
        yield f"Warm-up and the profile would leave none of the {counted(steps, 'step')} to be timed. {advice}"


def _about_the_places(files_by_name: dict[str, Files], settings: Settings) -> Iterator[str]:
    names_by_problem: defaultdict[str, list[str]] = defaultdict(list)
    for name, files in files_by_name.items():
        if not files.is_asked_for:
            continue
        place = place_of(_folder_of(files, settings), settings, is_local=not settings.cluster.is_named)
        if is_shared_by_trials(files, settings):
            names_by_problem[_SHARED].append(f"`{name}`")
        elif place.storage in _OUT_OF_REACH:
            names_by_problem[_OUT_OF_REACH[place.storage]].append(f"`{name}`")
    for problem, names in names_by_problem.items():
        yield f"The files of {' and '.join(names)} {problem}"


def _how_to_do_without_a_cache(variant: Variant) -> str:
    if target_of(variant.settings).pathways:
        return "Set `pathways.cold_cache: true`."
    param = trainer_of(variant).compile_cache_param
    if param:
        return f'Set params.{param} to "".'
    return f"Leave env.{FOLDER_VARIABLE} out."


def _about_the_profile(variant: Variant) -> Iterator[str]:
    settings = variant.settings
    trainer = trainer_of(variant)
    profiled = trainer.profiled_steps(variant)
    if not trainer.takes_profiles:
        yield f"`profile` has no effect with `trainer: {trainer.name}`, which cannot take one."
        return
    if profiled is None:
        yield "`profile` has no effect, since the params turn the profiler off."
        return
    first_steady_step = max(settings.warmup_steps, 1)
    if profiled.first < first_steady_step:
        yield (
            f"The profile begins at step {profiled.first}, while the trainer compiles or warms up, so it will not show "
            f"steady steps. Set `profile.first_step` to {first_steady_step} or more."
        )
    steps = settings.steps
    if not steps or profiled.first >= steps:
        return
    advice = f"Raise `steps` to {_enough_steps(profiled, settings)} or more."
    timed_steps = _timed_steps(profiled, settings, steps)
    if profiled.first + profiled.steps > steps:
        yield f"The trial ends after {steps - profiled.first} of the profile's {profiled.steps} steps. {advice}"
    elif 0 < timed_steps < _FEWEST_TIMED_STEPS:
        yield f"Warm-up and the profile leave only {timed_steps} of the {steps} steps to be timed. {advice}"


def _timed_steps(profiled: ProfiledSteps, settings: Settings, steps: int) -> int:
    before = range(settings.warmup_steps, min(profiled.first, steps))
    after = range(_next_steady_step(profiled, settings), steps)
    return len(before) + len(after)


def _enough_steps(profiled: ProfiledSteps, settings: Settings) -> int:
    return _next_steady_step(profiled, settings) + _FEWEST_TIMED_STEPS


def _next_steady_step(profiled: ProfiledSteps, settings: Settings) -> int:
    return max(profiled.first + profiled.steps + STEPS_AFTER_A_PROFILE, settings.warmup_steps)


def _lacks_a_bucket_for_pathways(variant: Variant) -> bool:
    """A bucket that is mounted will not do. The stand-in is plain JAX, which writes anywhere."""
    settings = variant.settings
    if not target_of(settings).pathways or settings.pathways.headless:
        return False
    files = trainer_of(variant).artifacts(variant).get(PROFILE)
    if files is None or not (files.is_asked_for or settings.cluster.is_named):
        return False
    return not _folder_of(files, settings).startswith("gs://")


def _is_profile_certain(variant: Variant) -> bool:
    """A command may profile in a way of its own. A recipe without `profile` is only warned, and is still sent."""
    return bool(variant.settings.profile) and not trainer_of(variant).runs_users_command


def _folder_of(files: Files, settings: Settings) -> str:
    return files.folder.replace(OUTPUT_DIR, settings.output_dir or OUTPUT_IN_PODS)
