"""The functions of the Python API that start, show, resume and cancel runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.api.arguments import Place, argument_layers, as_text, id_of, request_of, store_of
from benchmarks.api.logged import Logged
from benchmarks.api.results import typed_result_of
from benchmarks.errors import InputError
from benchmarks.launching import launch
from benchmarks.planning.request import Request
from benchmarks.planning.soak import as_soak, require_length
from benchmarks.runs.latest import announced_id
from benchmarks.runs.launch_options import Destination, Detach, Follow, InCluster, LaunchOptions
from benchmarks.runs.result import RunResult
from benchmarks.spec.recipe import Recipe


def run(
    recipe: Recipe | Place,
    *,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    ab: bool = False,
    run_id: str | None = None,
    store: Place | None = None,
    check: bool = False,
    detach: bool = False,
    in_cluster: bool = False,
    supervisor_image: str | None = None,
) -> RunResult:
    """Run a Recipe, a recipe's file or a bundled recipe, as `slicebench run` does. `settings` is `--set`.

    With `detach` or `in_cluster` this returns at once, with an unfinished result.
    """
    request = request_of(recipe, settings, add_xla_flags, remove_xla_flags, ab)
    destination = _destination(detach, in_cluster, supervisor_image)
    options = LaunchOptions(destination=destination, store=as_text(store), run_id=run_id, check=check)
    return result_of_launch(request, options)


def dry_run(
    recipe: Recipe | Place,
    *,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    ab: bool = False,
    run_id: str | None = None,
) -> list[dict[str, Any]]:
    """Return the JobSets that `run` would send to a cluster, one for each trial."""
    request = request_of(recipe, settings, add_xla_flags, remove_xla_flags, ab)
    launched = launch.launch(request, LaunchOptions(dry_run=True, run_id=run_id), Logged())
    return list(launched.manifests)


def soak(
    recipe: Recipe | Place,
    *,
    duration: str | float | None = None,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    ab: bool = False,
    run_id: str | None = None,
    store: Place | None = None,
    check: bool = False,
    in_cluster: bool = False,
    supervisor_image: str | None = None,
) -> RunResult:
    """Run a recipe for a long time, through restarts, as `slicebench soak` does.

    `duration` is a number of seconds, or text such as "72h".
    """
    own_layers = argument_layers("duration", "duration", duration)
    request = request_of(recipe, settings, add_xla_flags, remove_xla_flags, ab, own_layers)
    require_length(request)
    destination = _destination(False, in_cluster, supervisor_image)
    options = LaunchOptions(destination=destination, store=as_text(store), run_id=run_id, check=check)
    return result_of_launch(as_soak(request), options)


def show(run_id: str | RunResult, *, store: Place | None = None) -> RunResult:
    """Return the result of a stored run, finished or not."""
    return typed_result_of(store_of(store, run_id).open(id_of(run_id)))


def resume(
    run_id: str | RunResult, *, retry_failed: bool = False, store: Place | None = None, chip_hours: float | None = None
) -> RunResult:
    """Go on with a run, as `slicebench resume` does. No finished trial is repeated.

    `chip_hours` is another budget for the whole run, with what it has spent.
    """
    opened_store = store_of(store, run_id)
    stored = opened_store.open(announced_id(opened_store, id_of(run_id), Logged()))
    launch.resume(stored, LaunchOptions(retry_failed=retry_failed, chip_hours=chip_hours), Logged())
    return typed_result_of(stored)


def cancel(
    run_id: str | RunResult,
    *,
    store: Place | None = None,
    context: str | None = None,
    kubeconfig: Place | None = None,
    namespace: str | None = None,
) -> RunResult:
    """Stop a run's trials and free their chips, as `slicebench cancel` does. What was measured is kept.

    `context`, `kubeconfig` and `namespace` name the run's cluster, in case the store can no longer say.
    """
    from benchmarks.runs import cancelling

    cluster = cancelling.cluster_named(context, str(kubeconfig or ""), namespace)
    stored = cancelling.cancel(store_of(store, run_id), id_of(run_id), cluster, Logged())
    return typed_result_of(stored)


def result_of_launch(request: Request, options: LaunchOptions) -> RunResult:
    launched = launch.launch(request, options, Logged())
    assert launched.run
    return typed_result_of(launched.run)


def _destination(detach: bool, in_cluster: bool, supervisor_image: str | None) -> Destination:
    if in_cluster and detach:
        raise InputError("in_cluster already lets you leave, and paces the trials too. Leave out detach.")
    if supervisor_image and not in_cluster:
        raise InputError("supervisor_image is for a supervisor. Add in_cluster=True.")
    if in_cluster:
        return InCluster(supervisor_image)
    return Detach() if detach else Follow()
