"""Take the secrets out of all that is stored of a trial. Steps and metrics are read before that, from the real log."""

from dataclasses import replace
from typing import Any, TypeVar

from benchmarks.planning.hiding import free_text_of
from benchmarks.spec.keys.metrics import LABEL_SEPARATOR
from benchmarks.spec.secret_places import changed
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Decision, Readings
from runner.events import Exited, StoredCursor
from runner.workload import FromSecret

Event = TypeVar("Event")


class Masks:
    def __init__(self, variant: Variant, secrets: Secrets) -> None:
        settings = variant.settings
        # A run that an earlier release stored may have plain secrets in its settings.
        secrets.learn(free_text_of(settings.as_recipe_keys()))
        from_the_cluster: set[str] = set()
        for env in (settings.env, *settings.role_env.values()):
            from_the_cluster.update(name for name, value in env.items() if isinstance(value, FromSecret))
        self._masker = secrets.masker(frozenset(from_the_cluster))
        self._missing = sorted(secrets.missing)

    def lines(self, lines: list[str]) -> list[str]:
        if self._missing and lines:
            # A run can be cancelled without its secrets.
            return [f"[Lines are left out here: {', '.join(self._missing)} was not exported, so it cannot be masked.]"]
        return self._masker.masked_lines(lines)

    def message(self, text: str) -> str:
        return self._masker.masked(text)

    def may_hold_a_secret(self, text: str) -> bool:
        return bool(self._missing or self._masker.spans_in(text))

    def event(self, event: Event) -> Event:
        """The cluster's messages may quote a manifest or a log."""
        changes: dict[str, Any] = {}
        for field in ("message", "reason"):
            text = getattr(event, field, None)
            if text:
                changes[field] = self._masker.masked_excerpt(text)
        if isinstance(event, Exited):
            changes["tail"] = tuple(self.lines(list(event.tail)))
        if isinstance(event, Decision) and event.cause:
            changes["cause"] = changed(event.cause, self._masked_sentence)
        return replace(event, **changes) if changes else event  # type: ignore[type-var]

    def cursor(self, cursor: StoredCursor | None) -> StoredCursor | None:
        """A cursor may hold the message with which its workload ended."""
        masked: StoredCursor | None = changed(cursor, self._masked_sentence)
        return masked

    def readings(self, readings: Readings) -> Readings:
        """A metric's own name is from the recipe, and must stay as it is. Its label is from the log."""
        metric, separator, label = readings.name.partition(LABEL_SEPARATOR)
        if not (label or readings.unreadable):
            return readings
        unreadable = [self._masker.masked_excerpt(text) for text in readings.unreadable]
        return replace(readings, name=metric + separator + self._masker.masked_excerpt(label), unreadable=unreadable)

    def _masked_sentence(self, name: str, value: Any) -> Any:
        """Values with no space are kinds, times and ids, which the code reads."""
        if isinstance(value, str) and " " in value:
            return self._masker.masked_excerpt(value)
        return value
