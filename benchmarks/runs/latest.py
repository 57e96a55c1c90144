"""A command that changes a run says which one `latest` stood for, since in a team's store it may be anyone's."""

import contextlib

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.store.runs import Store


def announced_id(store: Store, name: str, listener: Listener, recipe: str | None = None) -> str:
    """Return the id that `name` stands for, and say it if it is another. See `Store.id_meant_by`."""
    run_id = store.id_meant_by(name, recipe)
    if run_id == name:
        return run_id
    about = ""
    with contextlib.suppress(InputError):  # A damaged run can still be cancelled or deleted.
        record = store.open(run_id).record
        about = f", which {record.user} started from the recipe {record.name}"
    listener.say(f"`{name}` is the run {run_id}{about}.")
    return run_id
