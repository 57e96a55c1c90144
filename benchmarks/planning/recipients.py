"""Turn the key `notify` into what a run can store: the names of the variables that hold its URLs."""

from collections.abc import Sequence

from benchmarks.errors import InputError
from benchmarks.record import Record
from benchmarks.spec.keys.notify import Notify
from benchmarks.spec.layers import Layer
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.validation import validated

VARIABLE_OF_A_PLAIN_URL = "NOTIFY_WEBHOOK_URL"


class Recipients(Record):
    """Who is told how a run ended, and when."""

    variables: tuple[str, ...]
    """The environment variables that hold the URLs."""
    when: tuple[str, ...]
    """Any of failure, regression and always."""

    def __str__(self) -> str:
        return f"{', '.join(self.variables)} (when: {', '.join(self.when)})"


def recipients_of(notify: Notify | None, layers: Sequence[Layer], secrets: Secrets) -> Recipients | None:
    """Return the recipients, and make each URL one of the `secrets`."""
    variables = _variables_of(notify, secrets)
    # A URL that a later layer overrides is still in a file or an argument.
    for layer in layers:
        if layer.data.get("notify"):
            _variables_of(validated({"notify": layer.data["notify"]}, Recipe).notify, secrets)
    if notify is None or not notify.when:
        return None
    if not variables:
        raise InputError("`notify` names no URL, so nobody would be told. Add `urls: [{from_env: CHAT_URL}]` to it.")
    return Recipients(variables=variables, when=notify.when)


def learn_urls(variables: Sequence[str], secrets: Secrets) -> None:
    """Have the URLs masked wherever they show. A trainer on this machine inherits them, and may print them."""
    for variable in variables:
        url = secrets.value_if_known(variable)
        if url:
            secrets.take_note_of(VARIABLE_OF_A_PLAIN_URL, url)


def _variables_of(notify: Notify | None, secrets: Secrets) -> tuple[str, ...]:
    if notify is None:
        return ()
    variables = []
    for url in notify.urls:
        if isinstance(url, str):
            variables.append(secrets.variable_of(VARIABLE_OF_A_PLAIN_URL, url))
        else:
            variables.append(url.from_env)
    learn_urls(variables, secrets)
    return tuple(dict.fromkeys(variables))
