"""The one way in. The command line, the Python API and the commands in `compat` all start their runs here.

So every check and every warning belongs here or below, and none belongs to a caller.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.checks.before_launch import check_before_launch, reason_not_to_run
from benchmarks.checks.local_images import check_images_are_pushed
from benchmarks.errors import InputError
from benchmarks.loop.progress import Progress
from benchmarks.planning.flag_variables import with_flag_variables
from benchmarks.planning.plan import Plan, make_plan
from benchmarks.planning.request import Request
from benchmarks.runs import dry_run
from benchmarks.runs.launch_options import BareWorkload, Detach, InCluster, Launched, LaunchOptions, OnSchedule
from benchmarks.runs.snapshots import Snapshots
from benchmarks.spec.secrets import Secrets
from runner.errors import Unreachable

if TYPE_CHECKING:
    from benchmarks.runs.start import NewRun
    from benchmarks.store.records import RunRecord
    from benchmarks.store.runs import StoredRun

# Some modules are imported where they are used, because a dry run must start quickly and needs none of them.


def launch(request: Request, options: LaunchOptions, progress: Progress) -> Launched:
    """Plan the request, check it, and send it to its destination. The same run id again goes on with that run."""
    design = options.experiment
    if options.libtpu and not (options.check or (design and design.asks_compiler)):
        raise InputError(
            "--libtpu chooses the compiler for --check. To run with that version, use --set libtpu=VERSION."
        )
    if design and request.ab:
        raise InputError("An experiment makes its own comparisons. Drop --ab; the flag edits still apply.")
    if design and options.dry_run and not design.runs_trials:
        raise InputError("--by check runs no trials, so --dry-run has nothing to print. Drop it.")
    with _one_try_per_install(options):
        return _launch(request, options, progress)


def resume(run: StoredRun, options: LaunchOptions, progress: Progress) -> None:
    """Go on with a stored run, here or under a supervisor. No finished trial is repeated."""
    from benchmarks.experiments import strategy_for
    from benchmarks.launching import hand_over
    from benchmarks.launching.notifications import tell_of_end
    from benchmarks.runs import drive
    from benchmarks.runs.interruption import saying_what_is_left
    from benchmarks.runs.read import RunState
    from benchmarks.runs.start import change_budget
    from benchmarks.store.runs import Store

    if run.record.is_imported:
        strategy_for(run.record).check_resumable()
    if options.chip_hours is not None:
        change_budget(run, options.chip_hours)
        if RunState(run).is_finished and not options.retry_failed:
            progress.warn(f"run {run.record.id} has no trials left to run with --chip-hours {options.chip_hours:g}.")
    if isinstance(options.destination, InCluster):
        hand_over.resume_in_cluster(run, options.destination, options, progress)
        return
    was_finished = RunState(run).is_finished
    with saying_what_is_left(Store(run.objects.place), run.record.id, progress):
        drive.resume(run, options, progress)
    tell_of_end(run, run.record.notify, Secrets(), progress)
    strategy_for(run.record).deliver(run, progress, keep_existing=was_finished)


def _launch(request: Request, options: LaunchOptions, progress: Progress) -> Launched:
    plan = make_plan(request)
    if reason := reason_not_to_run(plan):
        if not options.dry_run:
            raise InputError(reason)
        progress.warn(reason)
        return Launched()

    design = options.experiment
    runs_trials = not design or design.runs_trials
    check_before_launch(
        plan, progress, ask_compilers=options.check and runs_trials, libtpu=options.libtpu, store=options.store
    )
    if runs_trials and not options.dry_run:
        _require_images(plan, options)
    if runs_trials:
        check_images_are_pushed(plan, options.image_option, progress, dry_run=options.dry_run)
    if runs_trials and not isinstance(options.destination, BareWorkload):
        _check_recipients(plan, options, progress)
    plan = _with_xpk_storage(plan, request, options, progress)
    snapshots = Snapshots(options.store, None if options.dry_run else options.run_id)
    plan = snapshots.taken_for(plan)
    if isinstance(options.destination, BareWorkload):
        from benchmarks.runs.bare_workload import launch_workload

        plan = with_flag_variables(plan, (), progress)
        return launch_workload(plan, snapshots, options.destination, options, progress)
    return _launch_run(plan, snapshots, options, progress)


def _launch_run(plan: Plan, snapshots: Snapshots, options: LaunchOptions, progress: Progress) -> Launched:
    from benchmarks.runs.announcements import announce_cost
    from benchmarks.runs.start import NewRun, new_record
    from benchmarks.store.runs import Store

    design = options.experiment
    experiment = None
    if design:
        if isinstance(options.destination, Detach):
            design = design.detached()
        plan, experiment = design.lay_out(plan, options.libtpu, options.store, progress)
    if not design:
        plan = with_flag_variables(plan, (), progress)
    elif design.runs_trials:
        from benchmarks.experiments.later_variants import later_variants

        plan = with_flag_variables(plan, later_variants(design, plan), progress)
    store = None if options.dry_run else Store(options.store)
    record = new_record(plan, options.run_id, store, experiment, options.user)
    if record.chip_hours and isinstance(options.destination, Detach):
        raise InputError("A budget of chip-hours needs a client, and --detach leaves none. Use --in-cluster.")
    new_run = NewRun(plan, _with_past(record, options), snapshots, options)
    if design and not design.runs_trials:
        return Launched(run=_store_answer(new_run))
    announce_cost(new_run, progress)
    if options.dry_run:
        dry_run.warn_of_what_is_missing(plan, progress)
    return _send(new_run, progress)


def _with_past(record: RunRecord, options: LaunchOptions) -> RunRecord:
    """Add what earlier runs showed, if the run needs that. A dry run asks a bucket only if the run would."""
    from benchmarks.runs.start import needs_its_past
    from benchmarks.store.runs import Store, default_place

    place = options.store or default_place()
    if not (needs_its_past(record) or (options.dry_run and Path(place, "runs").expanduser().is_dir())):
        return record
    from benchmarks.runs.past import with_past

    try:
        return with_past(record, Store(place))
    except Unreachable:
        if options.dry_run:
            return record
        raise


def _send(new_run: NewRun, progress: Progress) -> Launched:
    destination = new_run.options.destination
    if isinstance(destination, InCluster):
        from benchmarks.launching.hand_over import start_in_cluster

        return start_in_cluster(new_run, destination, progress)
    if isinstance(destination, OnSchedule):
        from benchmarks.launching.hand_over import start_schedule

        return start_schedule(new_run, destination, progress)
    if new_run.options.dry_run:
        detached = isinstance(destination, Detach)
        return Launched(manifests=dry_run.manifests(new_run.plan, new_run.record, progress, detached=detached))
    return Launched(run=_run_from_here(new_run, progress), sent_to=destination)


def _run_from_here(new_run: NewRun, progress: Progress) -> StoredRun:
    from benchmarks.experiments import strategy_for
    from benchmarks.launching.notifications import tell_of_end
    from benchmarks.runs import drive
    from benchmarks.runs.interruption import saying_what_is_left
    from benchmarks.store.runs import Store

    store = Store(new_run.options.store)
    with saying_what_is_left(store, new_run.record.id, progress):
        run = drive.start(new_run, store, progress)
    if not isinstance(new_run.options.destination, Detach):
        tell_of_end(run, new_run.plan.recipients, new_run.plan.secrets, progress)
        strategy_for(run.record).deliver(run, progress, keep_existing=False)
    return run


def _store_answer(new_run: NewRun) -> StoredRun:
    """Store an experiment that found its answer while it was laid out."""
    from benchmarks.runs.read import store_conclusion
    from benchmarks.runs.start import same_run
    from benchmarks.store.runs import Store

    store = Store(new_run.options.store)
    run = store.create(new_run.record) or same_run(store, new_run)
    assert run
    store_conclusion(run)
    return run


def _require_images(plan: Plan, options: LaunchOptions) -> None:
    if plan.variants[0].settings.cluster.is_named and dry_run.lacks_an_image(plan):
        raise InputError(f"A cluster needs an image that holds the trainer. Name it with {options.image_option}.")


def _check_recipients(plan: Plan, options: LaunchOptions, progress: Progress) -> None:
    """Refuse a URL that cannot work now, since nobody would hear of that when the run fails."""
    if plan.recipients is None:
        return
    from benchmarks.launching.notifications import problems_with_urls

    problems = list(problems_with_urls(plan.recipients, plan.secrets))
    if problems and not options.dry_run:
        raise InputError(*problems)
    for problem in problems:
        progress.warn(f"a real run would be refused. {problem}")
    if isinstance(options.destination, Detach):
        progress.warn("with --detach, `notify` sends nothing until `resume` has finished the run. See --in-cluster.")


def _with_xpk_storage(plan: Plan, request: Request, options: LaunchOptions, progress: Progress) -> Plan:
    if options.xpk_storage is None and plan.recipe.xpk_storage is None:
        return plan
    wanted = [*(options.xpk_storage or ()), *(plan.recipe.xpk_storage or ())]
    cluster = plan.variants[0].settings.cluster
    if options.dry_run or not cluster.is_named:
        if names := ", ".join(wanted):
            progress.warn(f"only the cluster knows the storage {names}, so its mounts are not shown here.")
        return plan
    from benchmarks.runs.xpk_storage import mounts_layer

    mounts = mounts_layer(cluster, wanted, progress)
    if mounts is None:
        return plan
    return make_plan(replace(request, overrides=[*request.overrides, mounts]))


def _one_try_per_install(options: LaunchOptions) -> contextlib.AbstractContextManager[object]:
    """Keep a launch that asks a compiler several times from trying a failed install again."""
    if not (options.check or options.experiment):
        return contextlib.nullcontext()
    from xla_flags.compilers import one_try_per_install

    return one_try_per_install()
