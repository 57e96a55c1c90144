"""Read the containers of Pathways' servers in a manifest."""

import shlex
from collections.abc import Sequence

from benchmarks.importing.draft import Draft
from benchmarks.importing.manifest_pods import arguments_of, env_of, number_in
from benchmarks.importing.templates import filled_in
from benchmarks.importing.variables import Variables
from runner.jobset import Manifest
from runner.jobset.pathways import INSECURE_GRPC
from runner.jobset.pods import ROLES
from xla_flags.routing import Role

_SIDECARS = ("colocated-python-sidecar", "python-sidecar")
_OWN_ARGUMENTS = {
    *("--server_port", "--resource_manager_address", "--node_type", "--instance_count", "--instance_type"),
    *("--sidecar_name", "--cloud_pathways_sidecar_shm_directory"),
}
_OWN_VARIABLES = {
    *("PATHWAYS_HEAD", "HOST_ADDRESS", "TPU_SKIP_MDS_QUERY", "XCLOUD_ENVIRONMENT", "MEGASCALE_GRPC_ENABLE_XOR_TRACER"),
    *("MEGASCALE_COORDINATOR_ADDRESS", "MEGASCALE_NUM_SLICES", "MEGASCALE_SLICE_ID", "JOBSET_NAME"),
    *("REPLICATED_JOB_NAME", "CLOUD_PATHWAYS_SIDECAR_SHM_DIRECTORY"),
}
"""slicebench gives the servers these arguments and variables itself, with the values of each trial."""
_ELASTIC_ARGUMENTS = ("--num_elastic_slices", "--num_elastic_instances")


def role_of(container: Manifest) -> Role | None:
    """Return the role of one of Pathways' servers, by its usual name or else by its arguments."""
    if ROLES.get(container["name"], "trainer") != "trainer":
        return ROLES[container["name"]]
    names = {argument.partition("=")[0] for argument in arguments_of(container)}
    if "--node_type" in names and "--instance_type" in names:
        return "server"
    if "--resource_manager_address" in names:
        return "proxy" if "proxy" in f"{container['name']} {container.get('image')}" else "worker"
    return None


def add_servers(containers: Sequence[Manifest], draft: Draft, variables: Variables) -> list[Manifest]:
    """Add the servers' images, flags and variables, and return the containers that are Pathways' own."""
    servers = []
    for container in containers:
        role = role_of(container)
        if role:
            draft.set(f"pathways.{role}_image", container.get("image"))
            _add_server(container, role, draft, variables)
        elif container["name"] in _SIDECARS:
            draft.set("pathways.colocated_python_image", container.get("image"))
        else:
            continue
        servers.append(container)
    images = draft.keys.get("pathways", {})
    if images.get("worker_image") == images.get("server_image"):
        images.pop("worker_image", None)
    return servers


def _add_server(container: Manifest, role: Role, draft: Draft, variables: Variables) -> None:
    flags = []
    for argument in filled_in(arguments_of({**container, "command": ()}), variables):
        name, equals, value = argument.partition("=")
        if name == "--gcs_scratch_location":
            draft.set("pathways.scratch", value)
        elif name in _ELASTIC_ARGUMENTS:
            draft.set("pathways.elastic_slices", number_in(value))
        elif name not in _OWN_ARGUMENTS:
            flags.append(f"{name}{equals}{shlex.quote(value)}" if " " in value else argument)
    draft.set(f"xla_flags.{role}.add", flags)

    env = {name: value for name, value in env_of(container).items() if name not in _OWN_VARIABLES}
    if env.pop(INSECURE_GRPC, None) == "true":
        draft.set("pathways.insecure_grpc", True)
    draft.set(f"role_env.{role}", env)
    if role != "worker":  # The rest of a worker is read with its pod.
        draft.set(f"cluster.resources.{role}", (container.get("resources") or {}).get("limits"))
