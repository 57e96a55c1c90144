"""The recipe key `notify` says who is told how a run ended. It holds for the whole run."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Tag

from benchmarks.spec.keys.values import FromEnv
from runner.settings import Section, Text

Occasion = Literal["failure", "regression", "always"]


def _as_list(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    return [value]


def _kind_of_url(url: Any) -> str:
    return "(from_env)" if isinstance(url, dict | FromEnv) else "(text)"


Url = Annotated[Annotated[Text, Tag("(text)")] | Annotated[FromEnv, Tag("(from_env)")], Discriminator(_kind_of_url)]


class Notify(Section):
    urls: Annotated[tuple[Url, ...], BeforeValidator(_as_list)] = ()
    """Apprise's URLs, each as text or as {from_env: NAME}. They are secrets, and are never stored."""
    when: Annotated[tuple[Occasion, ...], BeforeValidator(_as_list)] = ("failure", "regression")
    """A regression is what `history --gate` refuses. With `always`, a run that went well sends its answer too."""


def _is_a_map(notify: Any) -> Any:
    """The usual message quotes the value, which would here be a secret URL."""
    if isinstance(notify, str | list):
        raise ValueError("It must be a map, such as {urls: [{from_env: CHAT_URL}], when: [failure, regression]}")
    return notify


NotifyKey = Annotated[Notify | None, BeforeValidator(_is_a_map)]
