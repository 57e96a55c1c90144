"""Say where a workload is not what xpk would have made of the same flags. Each message shows only where it applies."""

import re
from pathlib import Path

from benchmarks.checks.local_images import bare_name, how_to_push, is_local_only
from benchmarks.compat.xpk.options import CreateOptions
from benchmarks.listener import Listener
from benchmarks.spec.files import read_text
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.recipe import Settings
from runner.jobset.pairs import can_pair

# An import says these too, with its own way to get what xpk does.
RUNS_ONCE_ON_A_HOST = (
    "each host runs the command once, as with xpk 1.14 and later. xpk 1.1 to 1.13 ran it twice on Ironwood"
)
RESTARTS_ON_ANY_FAILURE = "any failure causes a restart. For xpk's rule, which is only the exit codes 42 and 127 to 255"
SELECTS_SUCH_NODES = (
    "--spot, --flex and --reservation always select such nodes here. xpk does so only on a cluster that makes node "
    "pools on demand."
)

_USUAL_BASE_IMAGES = frozenset({"python", "ubuntu", "debian", "alpine", "busybox", "fedora", "rockylinux", "bash"})
_STARTS_MAXTEXT = re.compile(r"\bMaxText[./]train\b|\bmaxtext[./]trainers[./]pre_train[./]train\b")
_MADE_BY_TOOLS = re.compile(r"(^|/)(\.[^/]+|__pycache__|venv|[^/]+\.(egg-info|pyc|log))(/|$)")
_MOST_FILES_NAMED = 5


def tell_differences(options: CreateOptions, settings: Settings, listener: Listener) -> None:
    _tell_of_pods(options, settings, listener)
    _warn_of_base_image(options, settings, listener)
    if isinstance(settings.source, Source) and settings.source_in_pod:
        _warn_of_files(settings.source, listener)
    if _STARTS_MAXTEXT.search(options.command or ""):
        listener.note(
            "a workload measures nothing. For a verdict, make a recipe of its script with `slicebench import`."
        )


def _tell_of_pods(options: CreateOptions, settings: Settings, listener: Listener) -> None:
    is_mcjax = settings.framework == "mcjax"
    chose_containers = options.use_parallel_containers is not None or options.no_parallel_containers
    if is_mcjax and can_pair(settings.hardware) and settings.containers_per_host == 1 and not chose_containers:
        listener.note(f"{RUNS_ONCE_ON_A_HOST}, which --use-parallel-containers does here.")
    chose_exit_codes = settings.fatal_exit_codes or options.restart_on_user_code_failure
    if is_mcjax and options.max_restarts and not chose_exit_codes:
        listener.note(f"{RESTARTS_ON_ANY_FAILURE}, add --restart-on-exit-codes=42.")
    if options.spot or options.flex or options.reservation:
        listener.note(SELECTS_SUCH_NODES)


def _warn_of_base_image(options: CreateOptions, settings: Settings, listener: Listener) -> None:
    """xpk builds on this machine, so any bare name may be local. The launch itself refuses those that surely are."""
    image = options.base_docker_image or ""
    name = bare_name(image)
    if name and name not in _USUAL_BASE_IMAGES and not is_local_only(image):
        advice = how_to_push(image, settings.cluster.project, "--base-docker-image")
        listener.warn(f"the cluster will ask Docker Hub for {image}. Is it on your machine alone? {advice}")


def _warn_of_files(source: Source, listener: Listener) -> None:
    """xpk leaves out what .dockerignore names. A snapshot leaves out what git ignores."""
    from benchmarks.runs.working_tree import ignored_by_git, names_in  # Most dry runs need neither git nor tar.

    folder = Path(source.folder)
    if not folder.is_dir():
        return  # The snapshot reports it.
    left_out_by_xpk = _ignored_by_docker(folder)

    def xpk_sends(name: str) -> bool:
        return left_out_by_xpk.isdisjoint([Path(name), *Path(name).parents])

    missing = [name for name in ignored_by_git(folder) if xpk_sends(name) and not _MADE_BY_TOOLS.search(name)]
    if missing:
        listener.warn(
            f"git ignores {_some(missing)}, so unlike with xpk the pods lack that. `git add --force` sends a file."
        )
    extra = [name for name in names_in(source) if not xpk_sends(name)] if left_out_by_xpk else []
    if extra:
        listener.warn(
            f".dockerignore does not apply here, so the pods also get {_some(extra)}. Leave files out with "
            "--set 'source={folder: ., exclude: [PATTERN]}'."
        )


def _ignored_by_docker(folder: Path) -> set[Path]:
    """Return the files and folders that .dockerignore names, relative to the folder."""
    file = folder / ".dockerignore"
    if not file.is_file():
        return set()
    ignored: set[Path] = set()
    for line in read_text(file).splitlines():
        pattern = line.strip().removeprefix("!").strip("/")
        if line.startswith("#") or not Path(pattern).parts:
            continue
        try:
            paths = {path.relative_to(folder) for path in folder.glob(pattern)}
        except ValueError:  # Docker takes ** within a name, and Python does not.
            continue
        if line.strip().startswith("!"):
            ignored -= paths
        else:
            ignored |= paths
    return ignored


def _some(names: list[str]) -> str:
    text = ", ".join(names[:_MOST_FILES_NAMED])
    if len(names) > _MOST_FILES_NAMED:
        text += f" and {len(names) - _MOST_FILES_NAMED} more"
    return text
