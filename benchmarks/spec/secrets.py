"""Secret values stay in memory. Variants, and so the store, hold only references to them."""

import os
import re
from collections.abc import Mapping
from typing import Any

from benchmarks.errors import InputError
from benchmarks.spec.layers import is_reference
from benchmarks.spec.recipe import FromEnv
from runner.names import digest

MASK = "[secret]"

_SECRET_NAME = re.compile(
    r"(?<!eos_)(?<!bos_)(?<!pad_)(?<!per_)token$|secret|passw(or)?d|passphrase|(api|access|private|auth|account)_?key"
    r"(?!_(file|path))|(?<!application_)credentials?$",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:[^/\s@]+@")
_SHORTEST_MASKED = 6


class Secrets:
    def __init__(self, needed: bool = True) -> None:
        """Values are not needed to stop a workload."""
        self._needed = needed
        self._values: dict[str, str] = {}
        self._inherited = [value for name, value in os.environ.items() if is_secret(name, value)]
        """A trainer on this machine has these too, and may print them."""

    def __bool__(self) -> bool:
        return bool(self._values or self._inherited)

    def without_values(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Variables or params, with a reference in place of each that looks like a secret."""
        return {name: self._without_value(name, value) for name, value in settings.items()}

    def value(self, setting: Any) -> Any:
        """What a setting stands for: a secret's value for a reference, and anything else as it is."""
        if isinstance(setting, dict) and set(setting) == {"from_env"}:
            setting = FromEnv(**setting)
        if not isinstance(setting, FromEnv):
            return setting
        name = setting.from_env
        if name not in self._values:
            if name not in os.environ and not self._needed:
                return MASK
            if name not in os.environ:
                raise InputError(f"This run needs the secret {name}, and secrets are never stored. Export {name}.")
            self._values[name] = os.environ[name]
        return self._values[name]

    def masked(self, text: str) -> str:
        for value in (*self._values.values(), *self._inherited):
            for part in value.splitlines():
                if len(part) >= _SHORTEST_MASKED:
                    text = text.replace(part, MASK)
        return text

    def _without_value(self, name: str, value: Any) -> Any:
        if isinstance(value, dict) and not is_reference(value):
            return self.without_values(value)
        if isinstance(value, list):
            return [self._without_value(name, inner) for inner in value]
        return self._reference(name, value) if is_secret(name, value) else value

    def _reference(self, name: str, value: str) -> dict[str, str]:
        variable = re.sub(r"\W", "_", name, flags=re.ASCII).upper()
        if self._values.get(variable, os.environ.get(variable, value)) != value:  # the name means another value
            variable = f"{variable}_{digest(value, 4).upper()}"
        self._values[variable] = value
        return {"from_env": variable}


def is_secret(name: str, value: Any) -> bool:
    return isinstance(value, str) and bool(value and (_SECRET_NAME.search(name) or _PASSWORD_IN_URL.search(value)))
