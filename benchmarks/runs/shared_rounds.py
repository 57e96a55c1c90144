"""What a launch and a dry run both do about `share_allocation`, before anything is sent."""

from collections.abc import Sequence

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.planning.sharing import Sharing
from benchmarks.planning.trials import RunIdentity, Trial
from benchmarks.spec.secrets import Secrets
from runner.workload import Workload


def shared_workloads(
    run: RunIdentity, trials: Sequence[Trial], secrets: Secrets, listener: Listener, *, detached: bool
) -> list[Workload]:
    """Return the workloads of these trials, and say which variants cannot share pods."""
    if detached:
        raise InputError(
            "`share_allocation` needs a client, to save each trial's log and to move the others on when one hangs. "
            "--detach leaves none. Use --in-cluster, or --set share_allocation=false."
        )
    sharing = Sharing(run, secrets)
    for sentence in sharing.explanations(trials):
        listener.say(sentence)
    return [sharing.workload_of(group) for group in sharing.groups(trials)]
