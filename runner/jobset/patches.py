"""Apply a user's patch to a pod template. Maps merge, null deletes, and lists of objects merge by their key."""

from typing import Any

from runner.errors import WorkloadError
from xla_flags.routing import VARIABLES

_KEYS = {"volumeMounts": "mountPath", "ports": "containerPort"}
"""The objects of any other list are matched by `name`. Objects with no key, such as tolerations, are added."""


def patched(template: dict[str, Any], patch: dict[str, Any], role: str) -> dict[str, Any]:
    """Return the patched template. Raises WorkloadError if the patch changes a command or its flags."""
    where = f"cluster.pod_patch.{role}"
    unknown = patch.keys() - {"metadata", "spec"}
    if unknown:
        raise WorkloadError(f"{where} is a pod template: put {', '.join(sorted(unknown))} under `spec` or `metadata`.")
    result: dict[str, Any] = _merged(template, patch, "")
    try:
        before = _carried_flags(template)
        after = _carried_flags(result)
    except (KeyError, TypeError, AttributeError):
        raise WorkloadError(f"{where} does not leave a valid pod. Each container and env entry needs a name.") from None
    changed = [name for name in before if before[name] != after.get(name)]
    if changed:
        raise WorkloadError(
            f"{where} replaces the command, args or flags of {changed[0]}, so results would name flags that it never "
            "got. Use xla_flags or command for that."
        )
    return result


def _merged(base: Any, patch: Any, field: str) -> Any:
    if isinstance(base, dict) and isinstance(patch, dict):
        merged = dict(base)
        for key, value in patch.items():
            merged[key] = _merged(base.get(key), value, key)
        return {key: value for key, value in merged.items() if value is not None}
    if _is_list_of_objects(base) and _is_list_of_objects(patch):
        return _merged_by_key(base, patch, field)
    return patch


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _merged_by_key(base: list[dict[str, Any]], patch: list[dict[str, Any]], field: str) -> list[dict[str, Any]]:
    key = _KEYS.get(field, "name")
    by_key = {str(item.get(key, item)): item for item in base}
    for item in patch:
        identity = str(item.get(key, item))
        if field in ("env", "volumes"):
            # An env entry or a volume has one source, so the patch's takes the place of ours.
            by_key[identity] = item
        else:
            by_key[identity] = _merged(by_key.get(identity), item, "")
    return list(by_key.values())


def _carried_flags(template: dict[str, Any]) -> dict[str, object]:
    """Return, for each container, the parts that can carry compiler flags."""
    spec = template["spec"]
    by_container: dict[str, object] = {}
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        variables = [entry for entry in container.get("env", ()) if entry["name"] in VARIABLES]
        by_container[container["name"]] = (container.get("command"), container.get("args"), variables)
    return by_container
