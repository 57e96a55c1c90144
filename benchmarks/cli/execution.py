"""What every command that runs trials does once it has its request."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from benchmarks.cli.base import FAILED, say
from benchmarks.cli.options import Options, is_in_cluster
from benchmarks.cli.printing import print_manifests
from benchmarks.cli.progress import Messages, watching
from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan
from benchmarks.planning.request import Request
from benchmarks.runs.preparing import NothingToRun, Refused, prepare
from benchmarks.runs.start import dry_run_notes, manifests, new_record
from benchmarks.spec.variant import target_of
from benchmarks.store.objects import Down
from benchmarks.store.records import Experiment, RunRecord
from benchmarks.store.runs import Store, StoredRun, run_arguments
from benchmarks.store.spool import impatient
from runner.errors import Unreachable
from runner.jobset.pathways import DEFAULT_SCRATCH

Design = Callable[[Plan], tuple[Plan, Experiment | None]]
"""Turns a recipe's plan into an experiment's."""


def execute(
    request: Request,
    options: Options,
    design: Design = lambda plan: (plan, None),
    *,
    before: Callable[[Plan], None] = lambda plan: None,
    after: Callable[[StoredRun], None] = lambda run: None,
    user: str | None = None,
) -> None:
    """`before` is called before chips are taken, and `after` once the run has ended here, well or not."""
    if not (plan := prepared(request, options)):
        return
    plan, experiment = design(plan)
    store = None if options["dry_run"] else Store(options["store"])
    record = new_record(plan, options["run_id"], store, experiment, user)
    if store and not experiment:
        _say_cost(plan)
    if is_in_cluster(options):
        from benchmarks.cli.in_cluster import start_in_cluster

        start_in_cluster(plan, record, options, before)
    elif store:
        _run_here(plan, record, store, options, before, after)
    else:
        if not all(it.settings.image or it.settings.pathways.headless for it in plan.variants):
            say("Warning: the recipe names no image, so these JobSets hold a placeholder. Set `image`.")
        for note in dry_run_notes(plan):
            say(note)
        print_manifests(manifests(plan, record), options["as_json"])


def prepared(request: Request, options: Options) -> Plan | None:
    """None for a dry run that has nothing to show, and has said so."""
    if options.get("libtpu") and not options["check"]:
        raise InputError(
            "--libtpu chooses the compiler for --check. To run with that version, use --set libtpu=VERSION."
        )
    try:
        plan = prepare(request, Messages(), options.get("check", False), options.get("libtpu"), options["store"])
    except NothingToRun as error:
        if not options["dry_run"]:
            raise
        say(f"Warning: {error}")
        print_manifests([], options["as_json"])
        return None
    except Refused as error:
        for problem in error.problems:
            say(f"Error: {problem}")
        sys.exit(FAILED)
    _warn_of_scratch(plan)
    return plan


def _run_here(
    plan: Plan,
    record: RunRecord,
    store: Store,
    options: Options,
    before: Callable[[Plan], None],
    after: Callable[[StoredRun], None],
) -> None:
    from benchmarks.runs import drive

    how = drive.How(options["retry_failed"], options.get("detach", False))
    before(plan)
    with resumable(store, record.id), watching() as progress:
        run = drive.start(plan, record, store, progress, how)
    try:
        finish(run, options)
    finally:
        if not how.detach:
            after(run)


def _say_cost(plan: Plan) -> None:
    from benchmarks.estimates.run_cost import expected_cost

    if cost := expected_cost(plan):
        say(cost)


def finish(run: StoredRun, options: Options) -> None:
    from benchmarks.reports.terminal import print_lines, print_result
    from benchmarks.runs.read import result_of

    result = result_of(run)
    if options.get("detach") and result.ok and result.state == "unfinished" and not options["as_json"]:
        print_lines([result.run])  # there is nothing to tabulate yet
    else:
        print_result(result, options["as_json"])
    if not result.ok:
        sys.exit(FAILED)


@contextlib.contextmanager
def resumable(store: Store, run_id: str) -> Iterator[None]:
    """On Ctrl-C or an outage, say what still runs and how to go on."""
    try:
        yield
    except (KeyboardInterrupt, Unreachable):
        try:
            with impatient():
                if run := store.find(run_id):
                    _say_what_is_left(run)
        except Down:
            target = run_arguments(run_id, store.place)
            say(f"If the run had begun, go on once the store answers: slicebench resume {target}")
        except Unreachable:
            pass
        raise


def _warn_of_scratch(plan: Plan) -> None:
    on_pathways = (it.settings for it in plan.variants if target_of(it.settings).pathways)
    if any(not it.pathways.scratch and not (it.output_dir or "").startswith("gs://") for it in on_pathways):
        say(f"Warning: Pathways' scratch files go to {DEFAULT_SCRATCH}, as with xpk. Set `output_dir` to your bucket.")


def _say_what_is_left(run: StoredRun) -> None:
    trials = map(run.trial, run.trial_ids())
    left = [] if run.record.local else [it.workload for t in trials if not t.summary() and (it := t.intent())]
    say(f"Still on the cluster: {', '.join(left)}." if left else "Nothing is left running. Finished trials are stored.")
    say(f"Go on with: slicebench resume {run.as_arguments}")
    if left:
        say(f"Free the chips with: slicebench cancel {run.as_arguments}")
