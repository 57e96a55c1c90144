"""Send a message through Apprise. A URL is a secret, so nothing that is said here quotes one."""

import contextlib
import logging
import re
from collections.abc import Iterator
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
    """Raises NotSent unless the service has taken the message."""
    import apprise

    kind = apprise.NotifyType.FAILURE if message.is_bad_news else apprise.NotifyType.SUCCESS
    with _without_apprises_log():
        services = apprise.Apprise()
        if not services.add(url):
            raise NotSent("Apprise cannot read its URL.")
        outcome = services.notify(
            message.body, message.title, kind, body_format=apprise.NotifyFormat.TEXT, timeout=_PATIENCE_S
        )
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
