"""Send a message through Apprise. A URL is a secret, so nothing that is said here quotes one."""

import contextlib
import logging
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

from benchmarks.spec.masking import MASK

_PATIENCE_S = 60
_PART_OF_A_URL = re.compile(r"[^\s/:@?&=#,]{4,}")


class Message(NamedTuple):
    title: str
    body: str
    is_bad_news: bool


class NotSent(Exception):
    """A message did not arrive. The error's text says why, and holds no part of the URL."""


def is_valid_url(url: str) -> bool:
    """Say whether Apprise knows the URL's service, and finds in the URL all that the service needs."""
    import apprise

    with _without_apprises_log():
        return apprise.Apprise().add(url)


def send(message: Message, url: str) -> None:
    """Raises NotSent unless the service has taken the message in time."""
    sending: Future[None] = Future()

    def work() -> None:
        try:
            _send_and_wait(message, url)
        except Exception as error:
            sending.set_exception(error)
        else:
            sending.set_result(None)

    # Apprise's own time limit leaves a thread behind, and Python cannot exit for as long as a slow server holds that.
    with _without_apprises_log():
        threading.Thread(target=work, daemon=True).start()
        try:
            sending.result(_PATIENCE_S)
        except TimeoutError:
            raise NotSent(f"The service did not finish its answer within {_PATIENCE_S} s.") from None


def _send_and_wait(message: Message, url: str) -> None:
    import apprise

    kind = apprise.NotifyType.FAILURE if message.is_bad_news else apprise.NotifyType.SUCCESS
    in_this_thread = apprise.AppriseAsset(async_mode=False, service_timeout=0)
    services = apprise.Apprise(asset=in_this_thread)
    if not services.add(url):
        raise NotSent("Apprise cannot read its URL.")
    outcome = services.notify(message.body, message.title, kind, body_format=apprise.NotifyFormat.TEXT)
    if not outcome:
        reason = " ".join(entry.message for entry in outcome.logs()) or "The service did not take it."
        raise NotSent(_without_parts_of(url, reason))


def _without_parts_of(url: str, text: str) -> str:
    """Apprise may quote a token or a channel by itself."""
    _, _, address = url.partition("://")
    for part in sorted(_PART_OF_A_URL.findall(address), key=len, reverse=True):
        text = text.replace(part, MASK)
    return text


@contextlib.contextmanager
def _without_apprises_log() -> Iterator[None]:
    """Keep Apprise's log, which quotes URLs, from the handlers of a program that uses the Python API."""
    logger = logging.getLogger("apprise")
    propagated = logger.propagate
    logger.propagate = False
    try:
        yield
    finally:
        logger.propagate = propagated
