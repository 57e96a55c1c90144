"""Secret values stay in memory. Variants, and so the store, hold only references to them."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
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
    """This holds the secret values of one run, by the name of the variable that stands for each."""

    def __init__(self, needed: bool = True) -> None:
        """If `needed` is false, a missing secret is no error. Stopping a workload needs none."""
        self._needed = needed
        self._values: dict[str, str] = {}
        # A trainer on this machine inherits the secrets in our environment too, and may print them.
        self._inherited = [value for name, value in os.environ.items() if is_secret(name, value)]

    def __bool__(self) -> bool:
        return bool(self._values or self._inherited)

    def without_values(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the variables or params, with a reference in place of each that looks like a secret."""
        return {name: self._without_value(name, value) for name, value in settings.items()}

    def value(self, setting: Any) -> Any:
        """Return the secret that a reference stands for. Any other setting is returned as it is."""
        if isinstance(setting, dict) and set(setting) == {"from_env"}:
            setting = FromEnv(**setting)
        if not isinstance(setting, FromEnv):
            return setting
        name = setting.from_env
        if name in self._values:
            return self._values[name]
        if name in os.environ:
            self._values[name] = os.environ[name]
            return self._values[name]
        if self._needed:
            raise InputError(f"This run needs the secret {name}, and secrets are never stored. Export {name}.")
        return MASK

    def masked(self, text: str) -> str:
        """Return the text with a mask in place of each secret that is known so far."""
        for value in (*self._values.values(), *self._inherited):
            for line in value.splitlines():
                if len(line) >= _SHORTEST_MASKED:
                    text = text.replace(line, MASK)
        return text

    def _without_value(self, name: str, value: Any) -> Any:
        if isinstance(value, dict) and not is_reference(value):
            return self.without_values(value)
        if isinstance(value, list):
            return [self._without_value(name, inner) for inner in value]
        if is_secret(name, value):
            return self._reference(name, value)
        return value

    def _reference(self, name: str, value: str) -> dict[str, str]:
        variable = re.sub(r"\W", "_", name, flags=re.ASCII).upper()
        current_value = self._values.get(variable, os.environ.get(variable))
        if current_value not in (None, value):  # That variable already stands for another secret.
            variable = f"{variable}_{digest(value, 4).upper()}"
        self._values[variable] = value
        return {"from_env": variable}


def is_secret(name: str, value: Any) -> bool:
    """Say whether a value looks like a secret: its name says so, or it is a URL with a password."""
    if not isinstance(value, str) or not value:
        return False
    return _is_secret_name(name) or _PASSWORD_IN_URL.search(value) is not None


@lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    """The pattern is slow, and every variant of a matrix has the same names."""
    return _SECRET_NAME.search(name) is not None
