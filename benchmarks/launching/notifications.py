"""Decide whether the end of a run is news, and tell the recipients of `notify`.

The result is stored before any of this happens, and a message that cannot be sent only gives a warning.
"""

import contextlib
import json
import shlex
from collections.abc import Iterator

from benchmarks.errors import InputError
from benchmarks.launching.messages import Message, NotSent, is_valid_url, send
from benchmarks.listener import Listener
from benchmarks.planning.recipients import Recipients
from benchmarks.runs.gate import Judgement
from benchmarks.runs.history import judgement_of
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult
from benchmarks.spec.secrets import Secrets
from benchmarks.store.lease import Busy, Lease
from benchmarks.store.records import RunRecord, Versioned
from benchmarks.store.runs import Store, StoredRun
from runner.errors import Unreachable
from runner.names import digest

_HOW_TO_DO_WITHOUT = "To run without a message, add --set notify=null."


def problems_with_urls(recipients: Recipients, secrets: Secrets) -> Iterator[str]:
    """Yield a sentence for each URL that no message could be sent to. Nothing is sent to find that out."""
    for position, variable in enumerate(recipients.variables, start=1):
        url = secrets.value_if_known(variable)
        if not url:
            yield f"`notify` takes a URL from {variable}, which is not set. Export it. {_HOW_TO_DO_WITHOUT}"
        elif not is_valid_url(url):
            yield (
                f"URL number {position} of `notify` ({variable}) is not one that Apprise can send to. Write it like "
                f"slack://TOKEN_A/TOKEN_B/TOKEN_C, or jsons://HOST/PATH for a plain webhook. {_HOW_TO_DO_WITHOUT}"
            )


def tell_of_end(run: StoredRun, recipients: Recipients | None, secrets: Secrets, listener: Listener) -> None:
    """Send a finished run's answer, if it is news, to each recipient who has not had it yet."""
    if recipients is None:
        return
    with _only_warning(listener):
        try:
            # The lease keeps `delete` away meanwhile, and keeps a second client from sending the same message.
            with Lease(run):
                has_told_all = _tell_those_left(run, recipients, secrets, listener)
        except Busy:
            listener.warn("`notify` has sent nothing from here, since another client has taken the run up.")
            has_told_all = False
        if not has_told_all:
            listener.say(f"The result is stored. To send it again: slicebench resume {run.as_arguments}")


def tell_of_error(record: RunRecord, job_name: str, error: Exception, listener: Listener) -> None:
    """Tell the recipients that a supervisor gives up. Nobody reads its log unless they are told to."""
    recipients = record.notify
    if recipients is None or not {"failure", "always"}.intersection(recipients.when):
        return
    secrets = Secrets()
    namespace = record.variants[0].settings.cluster.namespace
    lines = [
        secrets.masked(str(error) or type(error).__name__),
        f"See its log with: kubectl -n {namespace} logs job/{job_name}",
    ]
    message = Message(f"slicebench: {record.name} could not be run", "\n".join(lines), is_bad_news=True)
    with _only_warning(listener):
        for variable in recipients.variables:
            _was_sent(message, variable, secrets, listener)


def _tell_those_left(run: StoredRun, recipients: Recipients, secrets: Secrets, listener: Listener) -> bool:
    """Return False if a message was due and did not arrive."""
    result = result_of(run)
    if result.state != "finished":
        return True
    ending = _digest_of_ending(result)
    markers = {variable: f"notified/{ending}-{variable}.json" for variable in recipients.variables}
    untold = [variable for variable, marker in markers.items() if not run.has(marker)]
    message = _news(run, result, recipients) if untold else None
    if message is None:
        return True
    has_told_all = True
    for variable in untold:
        if _was_sent(message, variable, secrets, listener):
            run.write(markers[variable], Versioned())
        else:
            has_told_all = False
    return has_told_all


def _news(run: StoredRun, result: RunResult, recipients: Recipients) -> Message | None:
    """Return the message on the run, or None if the recipients did not ask to hear of such an end."""
    from benchmarks.reports.opening import opening_sentences

    judgement = _judgement(run)
    occasions = {"always"}
    outcome = "finished"
    if judgement.has_regressed:
        occasions.add("regression")
        outcome = "regressed"
    if judgement.has_faults or not result.ok:
        occasions.add("failure")
        outcome = "failed"
    if not occasions.intersection(recipients.when):
        return None

    answer = " ".join(opening_sentences(result))
    if result.ok:
        lines = [*judgement.reasons, answer, *result.notes]
    else:
        lines = [answer, *judgement.reasons, *result.notes]
    lines.append(f"See the result with: slicebench show {run.as_arguments}")
    if judgement.has_regressed:
        recipe = shlex.quote(result.recipe)
        lines.append(f"See what changed with: slicebench history {recipe} --store {shlex.quote(run.objects.place)}")
    title = f"slicebench: {result.recipe} {outcome} (run {result.run})"
    return Message(title, "\n".join(lines), is_bad_news=outcome != "finished")


def _judgement(run: StoredRun) -> Judgement:
    """A history that cannot be read must not keep the news of a failure from going out."""
    try:
        return judgement_of(Store(run.objects.place), run.record)
    except (InputError, Unreachable) as error:
        return Judgement([f"The run could not be held against earlier ones: {error}"], has_faults=True)


def _digest_of_ending(result: RunResult) -> str:
    """After a retry or a further trial, the run has ended anew, and the recipients hear of it again."""
    trials = []
    for variant in result.variants:
        trials += [(variant.name, trial.round, trial.retry, trial.state) for trial in variant.trials]
    return digest(json.dumps(trials), 16)


def _was_sent(message: Message, variable: str, secrets: Secrets, listener: Listener) -> bool:
    url = secrets.value_if_known(variable)
    if not url:
        listener.warn(f"the message of `notify` was not sent, since {variable} is not set. Export it with the URL.")
        return False
    try:
        send(message, url)
    except NotSent as reason:
        listener.warn(f"the message of `notify` was not sent to {variable}. {reason}")
        return False
    listener.say(f"Sent the message of `notify` to {variable}.")
    return True


@contextlib.contextmanager
def _only_warning(listener: Listener) -> Iterator[None]:
    """Whatever goes wrong with a message, the caller must still print the result and exit as the run deserves."""
    try:
        yield
    except Exception as error:
        # An error from within a library may quote the URL.
        listener.warn(f"the message of `notify` may not have been sent, because of a {type(error).__name__}.")
