"""What the user hears when Ctrl-C or an outage stops a run's client."""

import contextlib
from collections.abc import Iterator

from benchmarks.listener import Listener
from benchmarks.store.objects import Down
from benchmarks.store.runs import Store, StoredRun, run_arguments
from benchmarks.store.spool import impatient
from runner.errors import Unreachable


@contextlib.contextmanager
def saying_what_is_left(store: Store, run_id: str, listener: Listener) -> Iterator[None]:
    """On Ctrl-C or an outage, say what still runs and how to go on. The error is raised again."""
    try:
        yield
    except (KeyboardInterrupt, Unreachable):
        try:
            with impatient():
                if run := store.find(run_id):
                    _say_what_is_left(run, listener)
        except Down:
            target = run_arguments(run_id, store.place)
            listener.say(f"If the run had begun, go on once the store answers: slicebench resume {target}")
        except Unreachable:
            pass
        raise


def _say_what_is_left(run: StoredRun, listener: Listener) -> None:
    how_to_go_on = f"Go on with: slicebench resume {run.as_arguments}"
    workloads = _workloads_on_the_cluster(run)
    if workloads:
        listener.warn(
            f"Still on the cluster: {', '.join(workloads)}.\n{how_to_go_on}\n"
            f"Free the chips with: slicebench cancel {run.as_arguments}"
        )
    else:
        listener.say("Nothing is left running. Finished trials are stored.")
        listener.say(how_to_go_on)


def _workloads_on_the_cluster(run: StoredRun) -> list[str]:
    if run.record.local:
        return []
    workloads = []
    for trial_id in run.trial_ids():
        trial = run.trial(trial_id)
        if trial.summary():
            continue
        if intent := trial.intent():
            workloads.append(intent.workload)
    return workloads
