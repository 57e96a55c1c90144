"""Read `xpk workload create` and `create-pathways`, with the options that `slicebench workload` has for them."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.compat.xpk.defaults import APP_FOLDER, XPK_DEFAULTS
from benchmarks.compat.xpk.differences import RESTARTS_ON_ANY_FAILURE, RUNS_ONCE_ON_A_HOST, SELECTS_SUCH_NODES
from benchmarks.compat.xpk.options import CreateFlags, GkeFlags, McjaxFlags, PathwaysFlags
from benchmarks.importing.draft import Draft
from benchmarks.importing.tool_options import read_options
from benchmarks.importing.variables import gaps_in
from benchmarks.spec.files import read_text
from benchmarks.spec.recipe import Settings
from benchmarks.spec.secrets_in_text import PLACEHOLDER_START
from runner.errors import WorkloadError
from runner.hardware.accelerators import find_accelerator
from runner.jobset.pairs import can_pair
from xla_flags.shell.values import GAP, shown, unknown, without_blanks

VERBS = ("create", "create-pathways")
_DEFAULT_BASE_IMAGE = "python:3.10"
_CPU_MACHINES = re.compile(r"(?P<machine>\w+-(?:standard|megamem)-\d+)-(?P<hosts>\d+)", re.ASCII)


class _McjaxOptions(CreateFlags, GkeFlags, McjaxFlags):
    pass


class _PathwaysOptions(CreateFlags, GkeFlags, PathwaysFlags):
    pass


def read_xpk(verb: str, arguments: Sequence[str]) -> Draft:
    if "--use-pathways" in arguments:  # Older versions of xpk had this in place of the verb.
        verb = "create-pathways"
        arguments = [argument for argument in arguments if argument != "--use-pathways"]
    draft = Draft(f"xpk workload {verb}", defaults=dict(XPK_DEFAULTS.map_at("cluster")))
    if verb == "create":
        mcjax = read_options(_McjaxOptions, arguments, draft)
        _add_common_keys(mcjax, draft)
        if mcjax.num_nodes == 1:  # Scripts give one of the two counts as 1, which must not overrule the other.
            mcjax.num_nodes = None
        draft.add_layers([*mcjax.mcjax_layers(), *mcjax.appending_layers(Settings())])
        if mcjax.use_parallel_containers:
            use_parallel_containers(draft)
        _tell_differences(mcjax, draft)
    else:
        pathways = read_options(_PathwaysOptions, arguments, draft)
        draft.set("framework", "pathways")
        _add_common_keys(pathways, draft)
        draft.add_layers(pathways.pathways_layers())
    return draft


def _add_common_keys(options: _McjaxOptions | _PathwaysOptions, draft: Draft) -> None:
    draft.command = options.command
    _settle_variables(options, draft)
    if gaps := gaps_in(options.restart_on_exit_codes or ""):
        draft.left_open["fatal_exit_codes"] = "".join(gaps)
        options.restart_on_exit_codes = None
    draft.add_layers([*options.layers_of(GkeFlags), *options.common_layers()])
    draft.set("name", draft.keys.pop("workload_name", None))

    cpus = _CPU_MACHINES.fullmatch(draft.keys.get("accelerator", ""))
    if cpus:
        draft.set("accelerator", f"cpu-{cpus['hosts']}x1")
        draft.set("cluster.node_selector.node.kubernetes.io/instance-type", cpus["machine"])
    if options.command and options.docker_image is None:
        draft.keys.setdefault("image", _DEFAULT_BASE_IMAGE)
        _send_folder(options.script_dir or ".", draft)
    draft.keys["xpk_storage"] = list(options.storage)  # With no names too, xpk mounts what is marked auto_mount.
    if options.spot or options.flex or options.reservation:
        draft.note(SELECTS_SUCH_NODES)


def _tell_differences(options: _McjaxOptions, draft: Draft) -> None:
    chose_containers = options.use_parallel_containers is not None or options.no_parallel_containers
    if _can_pair(draft) and not chose_containers:
        draft.note(f"{RUNS_ONCE_ON_A_HOST}, which `containers_per_host: 2` does here.")
    chose_exit_codes = "fatal_exit_codes" in {*draft.keys, *draft.left_open} or options.restart_on_user_code_failure
    if options.max_restarts and not chose_exit_codes:
        draft.note(f"{RESTARTS_ON_ANY_FAILURE}, add --restart-on-exit-codes=42 to the launch and import it again.")


def _settle_variables(options: CreateFlags, draft: Draft) -> None:
    """Put all variables into `env` as NAME=VALUE. xpk takes a bare NAME from the shell, which must not be copied."""
    assignments = []
    if options.env_file and Path(options.env_file).is_file():
        lines = map(str.strip, read_text(Path(options.env_file)).split("\n"))
        assignments = [line for line in lines if line and not line.startswith("#")]
    elif options.env_file and without_blanks(options.env_file):
        file = shown(options.env_file)
        draft.needs["$ENV_FILE"] = f"--env-file {file} was not found. Import from the folder that the script runs in."
    options.env_file = None
    settled = []
    for assignment in [*assignments, *options.env]:
        if "=" in assignment:
            settled.append(assignment)
        elif GAP.search(assignment):
            settled.append(f"{assignment}={unknown(assignment)}")
        else:
            settled.append(f"{assignment}={PLACEHOLDER_START}{assignment}}}")
    options.env = settled


def _send_folder(folder: str, draft: Draft) -> None:
    """Where xpk would build an image from a base image and a folder, send that folder as `source`."""
    draft.set("source", folder)
    draft.set("source_in_pod", APP_FOLDER)
    draft.note(f"no image is built. The cluster pulls the base image, and `source` is laid over its {APP_FOLDER}.")


def use_parallel_containers(draft: Draft) -> None:
    """The option changes nothing on hardware whose hosts have one NUMA node."""
    is_possible = _can_pair(draft)
    if is_possible is None:
        draft.needs["containers_per_host"] = "It is 2 for Ironwood, and else 1."
    elif is_possible:
        draft.set("containers_per_host", 2)


def _can_pair(draft: Draft) -> bool | None:
    """Return None if the accelerator is not known."""
    try:
        return can_pair(find_accelerator(draft.keys.get("accelerator", "")))
    except WorkloadError:
        return None
