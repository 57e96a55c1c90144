"""Ask the cluster what the user may do in a namespace."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from runner.kubernetes.api import Api

Rules = Mapping[tuple[str, str], Sequence[str]]
"""This maps an API group and a resource to verbs."""

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_THREADS = 4


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


def missing_permissions(api: Api, rules: Rules) -> list[Permission]:
    """Return the permissions among `rules` that the user lacks, in the order of the rules."""
    wanted = []
    for (group, resource), verbs in rules.items():
        wanted += [Permission(verb, group, resource) for verb in verbs]
    with ThreadPoolExecutor(_THREADS) as threads:
        answers = list(threads.map(partial(_is_allowed, api), wanted))
    return [permission for permission, is_allowed in zip(wanted, answers, strict=True) if not is_allowed]


def _is_allowed(api: Api, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "namespace": api.namespace,
        "verb": permission.verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
    }
    review = api.request("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])
