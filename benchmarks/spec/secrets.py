"""Secret values stay in memory. Variants, and so the store, hold only references to them.

A variable or a param that is a secret becomes {from_env: NAME}. Anywhere else, and within a longer text, the secret's
own characters become the placeholder {from_env:NAME}.
"""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from benchmarks.errors import InputError
from benchmarks.spec.keys.values import FromEnv
from benchmarks.spec.masking import MASK, Masker, with_masks
from benchmarks.spec.secret_names import (
    SHORTEST_MASKED,
    is_distinctive,
    is_secret,
    leaves_no_doubt,
    reads_like_words,
    variable_for,
    was_secret_name,
)
from benchmarks.spec.secret_places import changed
from benchmarks.spec.secrets_in_text import (
    PLACEHOLDER,
    PLACEHOLDER_START,
    Found,
    has_password_in_url,
    secrets_in,
    touches_a_placeholder,
)
from benchmarks.spec.spellings import occurrences
from runner.names import digest

Data = TypeVar("Data")

FREE_TEXT_KEYS = ("env", "role_env", "params", "command", "setup", "after", "bundles")
"""These recipe keys may hold any text, and so may `cluster.pod_patch`, flags and the trainers' sections."""
_KEYS_WITH_REFERENCES = ("env", "role_env", "params")


class Secrets:
    """This holds the secret values of one run, by the name of the variable that stands for each."""

    def __init__(self, needed: bool = True, environment: Mapping[str, str] = os.environ) -> None:
        """If `needed` is false, a missing secret is no error. Stopping a workload needs none."""
        self.handed_out: set[str] = set()
        """The variables whose values have been put into a workload."""
        self.missing: set[str] = set()
        """The variables that a workload asked for and did not get. Their values cannot be masked."""
        self._needed = needed
        self._environment = environment
        self._values: dict[str, str] = {}
        self._no_longer_secret: dict[str, str] = {}
        """Plain values, by the variable under which a run of an earlier release asks for them."""
        self._names: dict[str, str] = {}
        """The name under which each value was given, by that value."""
        self._only_masked: set[str] = set()
        """The values of `from_env` with nothing secret about their names. A bucket's name may be one."""
        # A trainer on this machine inherits the secrets in our environment too, and may print them.
        self._inherited = {value: name for name, value in environment.items() if is_whole_secret(name, value)}
        self._hidden: dict[tuple[str, str], str] = {}
        self._masked: dict[str, str] = {}

    # Finding secrets.

    def learn(self, data: object) -> None:
        """Take note of the secrets in settings, so that they are also known where nothing gives them away."""
        changed(data, self._learn)

    def distinctive_values(self) -> dict[str, str]:
        """Return the names of the secrets that can be known by their values alone, by those values."""
        names = self._inherited | self._names
        return {value: name for value, name in names.items() if is_distinctive(value) and self._is_sure(name, value)}

    def _is_sure(self, name: str, value: str) -> bool:
        """A doubtful secret that reads like a path or a name may well be in other settings and files."""
        if value not in self._only_masked and leaves_no_doubt(name):
            # The shell's secrets may have nothing to do with this run, and be the name of its project by chance.
            return value in self._names or not reads_like_words(value)
        reads_like_a_name = reads_like_words(value) or re.fullmatch(r"(/|\w+://).*|[a-z0-9._-]{,19}", value)
        return not reads_like_a_name or has_password_in_url(value)

    def _learn(self, name: str, value: Any) -> Any:
        if isinstance(value, str | int | float):
            for its_name, secret in _plain_secrets(name, value):
                self.take_note_of(its_name, secret)
            variables = [match[1] for match in PLACEHOLDER.finditer(str(value))]
        else:
            # On this machine, a Kubernetes Secret's variable is taken from the environment.
            variables = [str(dict(value).get("from_env", name))]
        for variable in variables:
            secret = self._values.get(variable) or self._environment.get(variable, "")
            if secret and secret not in self._names:
                self.take_note_of(name if is_secret(name, secret) else variable, secret)
                if not (is_secret(variable, secret) or is_secret(name, secret)):
                    self._only_masked.add(secret)
        return value

    def take_note_of(self, name: str, value: str) -> None:
        """Remember that the value is a secret, which was given under this name."""
        self._only_masked.discard(value)
        if value not in self._names:
            self._names[value] = name
            self._hidden.clear()
            self._masked.clear()

    # Hiding them in settings.

    def without_values(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the variables or params, with a reference in place of each that is a secret as a whole."""
        return {name: changed(value, self._as_reference, name) for name, value in settings.items()}

    def with_placeholders(self, data: Data, used: set[str]) -> Data:
        """Return the data with a placeholder in place of each secret. Their variables are added to `used`."""

        def change(name: str, value: Any) -> Any:
            if isinstance(value, str):
                hidden = self._text_with_placeholders(name, value)
            elif is_secret(name, value):
                hidden = f"{PLACEHOLDER_START}{self.variable_of(name, repr(value))}:number}}"
            else:
                return value
            if PLACEHOLDER_START not in hidden:
                return value
            used.update(match[1] for match in PLACEHOLDER.finditer(hidden))
            return hidden

        result: Data = changed(data, change)
        return result

    def _as_reference(self, name: str, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if is_whole_secret(name, value):
            return {"from_env": self.variable_of(name, value)}
        if was_secret_name(name):
            for variable in (variable_for(name), _with_digest(variable_for(name), value)):
                self._no_longer_secret.setdefault(variable, value)
        return value

    def _text_with_placeholders(self, name: str, text: str) -> str:
        """Every variant of a matrix has much the same texts, so each is searched once."""
        if (name, text) in self._hidden:
            return self._hidden[name, text]
        found = _secrets_under(name, text)
        for value, its_name in self.distinctive_values().items():
            for start, end in occurrences(value, text):
                if not touches_a_placeholder(text, start, end):
                    found.append(Found(start, end, its_name))
        hidden = ""
        position = 0
        for start, end, its_name in _joined(found):
            variable = self._variable_in_text(its_name, text[start:end])
            hidden += f"{text[position:start]}{PLACEHOLDER_START}{variable}}}"
            position = end
        self._hidden[name, text] = hidden + text[position:]
        return self._hidden[name, text]

    def _variable_in_text(self, name: str, value: str) -> str:
        """Prefer a variable that has the value already, so that a resume needs no more of them."""
        for variable, known in self._values.items():
            if known == value:
                return variable
        return self.variable_of(name, value)

    def variable_of(self, name: str, value: str) -> str:
        """Return the variable that from now on stands for the secret with this name and value."""
        variable = variable_for(name)
        current_value = self._values.get(variable, self._environment.get(variable))
        if current_value not in (None, value):  # That variable already stands for another secret.
            variable = _with_digest(variable, value)
        self._values[variable] = value
        self.take_note_of(name, value)
        return variable

    # Filling them in.

    def value(self, setting: Any) -> Any:
        """Return the secret that a reference stands for. Any other setting is returned as it is."""
        if isinstance(setting, dict) and set(setting) == {"from_env"}:
            setting = FromEnv(**setting)
        if not isinstance(setting, FromEnv):
            return setting
        return self._value_of(setting.from_env)

    def value_if_known(self, variable: str) -> str | None:
        """Return a secret that no workload needs, and that a run can do without."""
        return self._values.get(variable) or self._environment.get(variable)

    def with_values(self, data: Data) -> Data:
        """Return the data with each placeholder's value in its place."""

        def change(name: str, value: Any) -> Any:
            if not isinstance(value, str) or PLACEHOLDER_START not in value:
                return value
            whole = PLACEHOLDER.fullmatch(value)
            if whole and whole[2]:
                return self._number(whole[1])
            return PLACEHOLDER.sub(lambda match: self._value_of(match[1]), value)

        result: Data = changed(data, change)
        return result

    def as_known(self, data: Data) -> Data:
        """Return the data with each value that is known filled in, to tell whether two settings mean the same."""
        known = {**self._no_longer_secret, **self._environment, **self._values}

        def change(name: str, value: Any) -> Any:
            if isinstance(value, dict) and "from_env" in value:
                return known.get(str(value["from_env"]), value)
            if isinstance(value, str):
                return PLACEHOLDER.sub(lambda match: known.get(match[1], match[0]), value)
            return repr(value) if is_secret(name, value) else value

        result: Data = changed(data, change)
        return result

    def _value_of(self, variable: str) -> str:
        if variable not in self._values and variable in self._environment:
            self._values[variable] = self._environment[variable]
            self._masked.clear()
        if variable in self._values:
            self.handed_out.add(variable)
            return self._values[variable]
        if variable in self._no_longer_secret:
            return self._no_longer_secret[variable]
        if self._needed:
            raise InputError(f"This run needs the secret {variable}, and secrets are never stored. Export {variable}.")
        self.missing.add(variable)
        return MASK

    def _number(self, variable: str) -> Any:
        text = self._value_of(variable)
        if re.fullmatch(r"-?(0|[1-9]\d{0,99})(\.\d+)?(e[-+]?\d+)?", text, re.ASCII):
            return json.loads(text)
        if self._needed:
            raise InputError(f"This run needs the secret {variable} as a number. Export {variable} with that number.")
        return 0

    # Masking them.

    def masker(self, unknown_names: frozenset[str] = frozenset()) -> Masker:
        """Return what masks the secrets that are known so far. `unknown_names` are of secrets that we never see."""
        names = set(unknown_names)
        for value, name in self._names.items():
            if len(value) < SHORTEST_MASKED and value not in self._only_masked:
                names.update((name, name.lower()))
        return Masker({*self._values.values(), *self._names, *self._inherited}, names)

    def masked(self, text: str) -> str:
        """Mask a message or a command's argument. That is not where steps are read, so short secrets are masked too."""
        if text in self._masked:
            return self._masked[text]
        spans = self.masker().spans_in(text)
        spans += [(found.start, found.end) for found in secrets_in(text)]
        for value in self._names.keys() - self._only_masked:
            if len(value) < SHORTEST_MASKED:
                spans += [match.span() for match in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", text)]
        self._masked[text] = with_masks(text, spans)
        return self._masked[text]

    def masked_words(self, words: list[str]) -> list[str]:
        """Mask a command line, where an option may name the secret that is the next word."""
        masked: list[str] = changed(words, lambda name, word: MASK if is_secret(name, word) else self.masked(word))
        return masked

    def __bool__(self) -> bool:
        """Say whether the run itself has secrets."""
        return bool(self._names)


def is_whole_secret(name: str, value: Any) -> bool:
    """Say whether a variable or a param is a secret as a whole: its name says so, or it is a URL with a password."""
    if not isinstance(value, str) or PLACEHOLDER_START in value:
        return False
    return is_secret(name, value) or has_password_in_url(value)


def holds_a_secret(data: object) -> bool:
    """Say whether settings have a secret's own value in them."""
    secrets = Secrets(environment={})
    secrets.learn(data)
    return bool(secrets)


def without_secrets(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return a variant's keys with references in place of secrets. Earlier releases stored some as they were."""
    secrets = Secrets(environment={})
    hidden = dict(keys)
    for key in _KEYS_WITH_REFERENCES:
        if keys.get(key):
            hidden[key] = secrets.without_values(keys[key])
    for key in FREE_TEXT_KEYS:
        if keys.get(key):
            hidden[key] = secrets.with_placeholders(hidden[key], set())
    pod_patch = keys.get("cluster", {}).get("pod_patch")
    if pod_patch:
        hidden["cluster"] = {**keys["cluster"], "pod_patch": secrets.with_placeholders(pod_patch, set())}
    return hidden


def _plain_secrets(name: str, value: str | float) -> list[tuple[str, str]]:
    """Return the name and the value of each secret that a setting holds."""
    if not isinstance(value, str):
        return [(name, repr(value))] if is_secret(name, value) else []
    return [(found.name, value[found.start : found.end]) for found in _secrets_under(name, value)]


def _secrets_under(name: str, text: str) -> list[Found]:
    if PLACEHOLDER_START not in text and is_secret(name, text):
        return [Found(0, len(text), name)]
    return list(secrets_in(text))


def _joined(found: list[Found]) -> list[Found]:
    """Make one of secrets that overlap, under the name of the first."""
    joined: list[Found] = []
    for secret in sorted(found, key=lambda secret: (secret.start, -secret.end)):
        if joined and secret.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, secret.end))
        else:
            joined.append(secret)
    return joined


def _with_digest(variable: str, value: str) -> str:
    return f"{variable}_{digest(value, 4).upper()}"
