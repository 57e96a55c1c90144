"""Describe a supervisor: the run that it drives, its store, and the rights that it needs."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from benchmarks.errors import InputError
from benchmarks.store.records import RunRecord
from runner.settings import Cluster, Volume

Rights = Mapping[tuple[str, str], tuple[str, ...]]
"""The allowed verbs, by API group and resource."""


@dataclass(frozen=True)
class Supervisor:
    """Holds all that is needed to write a supervisor's manifests."""

    record: RunRecord
    """The record of its run. Each run of a schedule gets a copy of this, with an id of its own."""
    store: str
    image: str
    account: str | None = None
    """An existing service account, whose rights are left as they are."""

    def __post_init__(self) -> None:
        if not self.store.startswith("gs://") and not self.volume:
            raise InputError(
                f"The store {self.store} would not outlive the supervisor's pod. Give --store gs://bucket/prefix, or "
                "a folder on a writable volume of `cluster.volumes`."
            )

    @property
    def cluster(self) -> Cluster:
        return self.record.variants[0].settings.cluster

    @property
    def volume(self) -> Volume | None:
        """The volume that holds the store, if there is one and it can be written to."""
        store = PurePosixPath(posixpath.normpath(self.store))
        holders = [volume for volume in self.cluster.volumes if store.is_relative_to(volume.path)]
        innermost = max(holders, key=lambda volume: len(volume.path), default=None)
        return innermost if innermost and not innermost.read_only else None

    @property
    def secret_names(self) -> list[str]:
        """The environment variables that its run reads secrets from."""
        names: set[str] = set()
        if self.record.notify:
            names.update(self.record.notify.variables)
        for variant in self.record.variants:
            names.update(_secret_names_in(variant.settings.model_dump(mode="json")))
            names.update(variant.settings.secrets_in_text)
        return sorted(names)


def rights_for(record: RunRecord) -> Rights:
    """Return the rights for all that the loop does with this run's workloads, and no more."""
    from runner.kubernetes.checks import NEEDED, NEEDED_WITH_KUEUE
    from runner.kubernetes.delivery import NEEDED_WITH_SOURCE
    from runner.kubernetes.finished_turns import NEEDED_WITH_TURNS

    rights: dict[tuple[str, str], tuple[str, ...]] = {**NEEDED, ("", "events"): ("list",)}
    all_settings = [variant.settings for variant in record.variants]
    if any(settings.cluster.queue for settings in all_settings):
        rights |= NEEDED_WITH_KUEUE
    if any(settings.source for settings in all_settings):
        rights |= NEEDED_WITH_SOURCE
    if record.share_allocation:
        verbs = rights.get(("", "configmaps"), ()) + NEEDED_WITH_TURNS
        rights["", "configmaps"] = tuple(dict.fromkeys(verbs))
    methods: set[str] = set()
    for settings in all_settings:
        methods.update(disruption.method for disruption in settings.disruptions)
    restarts_stalls = any(settings.max_restarts and settings.stall.then == "restart" for settings in all_settings)
    if "delete_pod" in methods or restarts_stalls:
        rights["", "pods"] += ("delete",)
    if methods - {"delete_pod"}:
        # A WebSocket needs `get`, and newer servers also ask for `create`.
        rights["", "pods/exec"] = ("get", "create")
    return rights


def _secret_names_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict) and set(data) == {"from_env"}:
        yield data["from_env"]
    elif isinstance(data, dict):
        for value in data.values():
            yield from _secret_names_in(value)
    elif isinstance(data, list):
        for value in data:
            yield from _secret_names_in(value)
