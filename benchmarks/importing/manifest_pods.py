"""Read a manifest's pod. What no other key of a recipe says is kept in `cluster.pod_patch`."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.errors import InputError
from benchmarks.importing.draft import Draft
from benchmarks.importing.templates import filled_in, filled_in_command, without_xpks_lines
from benchmarks.importing.variables import Variables
from runner.jobset import Manifest
from runner.jobset.pods import CONTAINERS
from xla_flags.routing import Role
from xla_flags.shell.programs import SHELLS, name_of, read_shell_call
from xla_flags.shell.values import shown

_TPU = "google.com/tpu"
_GPU = "nvidia.com/gpu"
_CHIP_RESOURCES = (_TPU, _GPU, "aws.amazon.com/neuron")
_SHARED_MEMORY = "/dev/shm"
_DEFAULT_GRACE_S = 30
_SET_ON_GPUS = {"JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_PORT", "NNODES", "NODE_RANK"}
_SET_UNDER_PATHWAYS = {"PATHWAYS_HEAD", "JAX_PLATFORMS", "JAX_BACKEND_TARGET", "XCLOUD_ENVIRONMENT"}
_GENERATED = re.compile(
    r"(\w+\.)*(jobset\.sigs\.k8s\.io|kueue\.x-k8s\.io|xpk\.google\.com|slicebench)/|app\.kubernetes\.io/managed-by"
)
"""Labels and annotations with these beginnings belong to the tool that wrote the manifest, or to a controller."""
_KEY_BY_FIELD = {"priorityClassName": "cluster.priority", "serviceAccountName": "cluster.service_account"}
_READ_FIELDS_OF_POD = {
    *_KEY_BY_FIELD,
    *("containers", "initContainers", "volumes", "tolerations", "imagePullSecrets", "terminationGracePeriodSeconds"),
    *("nodeSelector", "hostNetwork", "dnsPolicy", "restartPolicy", "subdomain", "shareProcessNamespace"),
}
_READ_FIELDS_OF_CONTAINER = {
    *("name", "image", "imagePullPolicy", "command", "args", "env", "resources", "volumeMounts", "securityContext"),
    *("ports", "terminationMessagePolicy", "terminationMessagePath"),
}


def number_in(value: Any) -> Any:
    """A placeholder that was filled in leaves text where a number is meant."""
    if isinstance(value, str) and re.fullmatch(r"\d{1,9}", value, re.ASCII):
        return int(value)
    return value


def containers_of(template: Manifest) -> list[Manifest]:
    return [*(template["spec"].get("initContainers") or ()), *template["spec"]["containers"]]


def _amounts(container: Manifest) -> dict[str, Any]:
    resources = container.get("resources") or {}
    return {**(resources.get("requests") or {}), **(resources.get("limits") or {})}


def chips_of(container: Manifest) -> Any:
    amounts = _amounts(container)
    return next((number_in(amounts[name]) for name in _CHIP_RESOURCES if name in amounts), 0)


def env_of(container: Manifest) -> dict[str, Any]:
    """Return the variables that a recipe's `env` can hold."""
    names = {entry["name"] for entry in container.get("env") or ()}
    env: dict[str, Any] = {}
    for entry in container.get("env") or ():
        source = entry.get("valueFrom")
        if not source:
            text = _text(entry.get("value"))
            only_the_kubelet_knows = any(
                name in names and not isinstance(env.get(name), str) for name in re.findall(r"\$\((\w+)\)", text)
            )
            if not only_the_kubelet_knows:
                env[str(entry["name"])] = _as_the_kubelet_reads(text, env)
        elif "secretKeyRef" in source:
            env[str(entry["name"])] = {"secret": source["secretKeyRef"]["name"], "key": source["secretKeyRef"]["key"]}
    return env


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _as_the_kubelet_reads(text: str, env: Mapping[str, Any]) -> str:
    """The kubelet expands $(NAME) for the container's variables, and turns $$ into $."""

    def replacement(found: re.Match[str]) -> str:
        if found[0] == "$$":
            return "$"
        value = env.get(found[1])
        return value if isinstance(value, str) else found[0]

    return re.sub(r"\$\$|\$\((\w+)\)", replacement, text)


def arguments_of(container: Manifest) -> list[str]:
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    env = env_of(container)
    return [_as_the_kubelet_reads(_text(word), env) for word in words]


def _set_by_a_run(container: Manifest, draft: Draft) -> set[str]:
    """Return the variables by which the processes find each other. Their values depend on each trial's own JobSet."""
    if draft.is_pathways:
        return _SET_UNDER_PATHWAYS
    return _SET_ON_GPUS if _GPU in _amounts(container) else set()


def add_trainer(container: Manifest, draft: Draft, variables: Variables) -> None:
    if not container.get("command"):
        raise InputError("The trainer's container has no `command`, and the image's own cannot be read. Add it.")
    draft.set("image", container.get("image"))
    draft.set(
        "env", {name: value for name, value in env_of(container).items() if name not in _set_by_a_run(container, draft)}
    )

    argv = arguments_of(container)
    call = read_shell_call(argv)
    if name_of(argv[0]) in SHELLS and call.is_text and call.position == len(argv) - 1:
        env_names = {entry["name"] for entry in container.get("env") or ()}
        text = filled_in_command(argv[-1], env_names, variables)
    else:
        text = shlex.join(filled_in(argv, variables))
    # Only the pod has the values that the kubelet would put in, and its shell has them too.
    for entry in container.get("env") or ():
        text = text.replace(f"$({entry['name']})", f"${{{entry['name']}}}")
    draft.command = without_xpks_lines(text)


def add_pod(
    template: Manifest,
    role: Role,
    own: Sequence[Manifest],
    draft: Draft,
    variables: Variables,
    servers: Sequence[Manifest] = (),
) -> None:
    """Add the rest of a pod. `own` are the role's containers, and `servers` are those of Pathways."""
    spec = template["spec"]
    for field, key in _KEY_BY_FIELD.items():
        draft.set(key, spec.get(field))
    if number_in(spec.get("terminationGracePeriodSeconds")) != _DEFAULT_GRACE_S and role == "trainer":
        draft.set("grace_period", number_in(spec.get("terminationGracePeriodSeconds")))
    pull_secrets = [
        secret["name"] for secret in spec.get("imagePullSecrets") or () if secret.get("name") not in (None, "None")
    ]
    if role == "trainer":
        draft.set("cluster.image_pull_secrets", pull_secrets)

    patch = {field: value for field, value in spec.items() if field not in _READ_FIELDS_OF_POD}
    if patch.get("schedulerName") == "default-scheduler":
        del patch["schedulerName"]
    patch["tolerations"] = [it for it in spec.get("tolerations") or () if it.get("key") not in _CHIP_RESOURCES]
    for field in ("initContainers", "containers"):
        patch[field] = [
            _sidecar(it, draft, variables) for it in spec.get(field) or () if it not in own and it not in servers
        ]
    if own:
        own_patch = _container_patch(own[0], role, draft)
        if own_patch:
            patch["containers"].insert(0, {"name": CONTAINERS[role], **own_patch})
    mounted = {
        mount["name"]
        for it in [*patch["containers"], *patch["initContainers"]]
        for mount in it.get("volumeMounts") or ()
    }
    patch["volumes"] = [volume for volume in spec.get("volumes") or () if volume["name"] in mounted]

    metadata = template.get("metadata") or {}
    for field in ("labels", "annotations"):
        entries = {
            name: _text(value) for name, value in (metadata.get(field) or {}).items() if not _GENERATED.match(name)
        }
        draft.set(f"cluster.pod_patch.{role}.metadata.{field}", entries)
    draft.set(
        f"cluster.pod_patch.{role}.spec",
        {field: value for field, value in patch.items() if value not in (None, [], {})},
    )


def _sidecar(container: Manifest, draft: Draft, variables: Variables) -> Manifest:
    if chips_of(container):
        raise InputError("The pod's containers share its chips and differ from each other. A recipe has one trainer.")
    kept = dict(container)
    env_names = {entry["name"] for entry in container.get("env") or ()}
    for field in ("command", "args"):
        if field in kept:
            kept[field] = [filled_in_command(_text(word), env_names, variables) for word in kept[field]]
    draft.note(f"the container {shown(container['name'])} is kept as it is, in `cluster.pod_patch`.")
    return kept


def _container_patch(container: Manifest, role: Role, draft: Draft) -> Manifest:
    patch = {field: value for field, value in container.items() if field not in _READ_FIELDS_OF_CONTAINER}
    patch["volumeMounts"] = [it for it in container.get("volumeMounts") or () if it["mountPath"] != _SHARED_MEMORY]
    if role == "trainer":
        known = env_of(container).keys() | _set_by_a_run(container, draft)
        patch["env"] = [entry for entry in container.get("env") or () if entry["name"] not in known]

    security = dict(container.get("securityContext") or {})
    is_privileged = security.pop("privileged", False)
    if role == "trainer" and not is_privileged and _TPU in _amounts(container):
        draft.set("cluster.privileged", False)
    elif is_privileged and _TPU not in _amounts(container) and not draft.is_pathways:
        security["privileged"] = True
    patch["securityContext"] = security

    resources = container.get("resources") or {}
    limits = {name: amount for name, amount in (resources.get("limits") or {}).items() if name not in _CHIP_RESOURCES}
    requests = {
        name: amount for name, amount in (resources.get("requests") or {}).items() if name not in _CHIP_RESOURCES
    }
    draft.set(f"cluster.resources.{role}", limits)
    if requests and requests != limits:
        patch["resources"] = {"requests": requests}
    return {field: value for field, value in patch.items() if value not in (None, [], {})}
