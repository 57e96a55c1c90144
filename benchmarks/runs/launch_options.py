"""What a launch is asked to do with a recipe, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from benchmarks.experiments.designs import Design
    from benchmarks.runs.bare_workload import SentWorkload
    from benchmarks.store.runs import StoredRun
    from benchmarks.supervision.schedules import Schedule
    from runner.jobset import Manifest


class Follow:
    """This process drives the run to its end."""


class Detach:
    """Every trial goes to the cluster at once, and nothing drives the run until it is resumed."""


class InPod:
    """This process is a supervisor. It reaches the cluster as its pod's service account, not through a context."""


class InCluster(NamedTuple):
    """A supervisor, which is a Job on the cluster, drives the run."""

    image: str | None = None
    service_account: str | None = None
    probe: bool = True
    """First prove that a pod can write to the store."""


class OnSchedule(NamedTuple):
    """A CronJob starts a supervisor, and so a new run, at each tick."""

    supervisor: InCluster
    cron: str
    time_zone: str
    name: str | None = None
    replaces: Schedule | None = None
    """This schedule is changed in place, and no new one is made."""


class BareWorkload(NamedTuple):
    """One JobSet is sent, as xpk sends it. Nothing is stored, and nothing watches it."""

    name: str
    ttl_s: int
    manifest_file: str | None = None
    """The JobSet is also written to this file."""


Destination = Follow | Detach | InPod | InCluster | OnSchedule | BareWorkload


@dataclass(frozen=True, kw_only=True)
class LaunchOptions:
    destination: Destination = Follow()  # noqa: RUF009 (It has no state.)
    dry_run: bool = False
    """Make every check that needs no cluster, return the manifests, and send and store nothing."""
    store: str | None = None
    run_id: str | None = None
    user: str | None = None
    """The owner of the workloads. By default it is whoever is logged in."""
    retry_failed: bool = False
    chip_hours: float | None = None
    """Another budget for a run that is resumed."""
    experiment: Design | None = None
    check: bool = False
    """Have the real compilers check the flags first."""
    libtpu: str | None = None
    """The version or the path of the libtpu that checks TPU flags."""
    make_bucket: bool = False
    """Make the output bucket if it is missing, as MaxText's recipes do. Otherwise a missing one is refused."""
    xpk_storage: Sequence[str] | None = None
    """Mount these Storage objects of xpk's, and those that are marked auto_mount. None mounts neither."""
    image_option: str = "the key `image`"
    """How the user names the trainer's image, for messages."""


class Launched(NamedTuple):
    """The outcome of a launch. Which field is set follows from the options."""

    manifests: Sequence[Manifest] = ()
    """What a dry run would have sent."""
    run: StoredRun | None = None
    sent_to: Destination | None = None
    """Where the run's trials went. This is None for an experiment that needed no trial."""
    schedule: dict[str, Any] | None = None
    """The overview of a schedule that was made."""
    workload: SentWorkload | None = None
