"""Write params as arguments from which MaxText's parser, OmegaConf, reads back the same values."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

_NAME = re.compile(r"[A-Za-z_]\w*(\.\w+)*", re.ASCII)
_PLAIN = re.compile(r"[A-Za-z_/]([\w./:@*+=-]*[\w./*=-])?", re.ASCII)
_YAML_WORDS = frozenset({"true", "false", "yes", "no", "on", "off", "null"})
_INTERPOLATION = re.compile(r"(\\*)\$\{")


def arguments(params: Mapping[str, Any]) -> list[str]:
    """Return a NAME=VALUE argument for each param."""
    written = []
    for name, value in params.items():
        text = value if _is_plain(value) else _as_yaml(value)
        written.append(f"{name}={text}")
    return written


def problems(params: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence for each param that MaxText's parser cannot take."""
    for name, value in params.items():
        if not _NAME.fullmatch(name):
            yield f"params: {name!r} cannot be a MaxText key. Write each param as `name: value`."
        if value == "???":
            yield f"params.{name}: MaxText's parser takes ??? for a missing value, and would drop it. Give the value."


def _is_plain(value: Any) -> bool:
    return isinstance(value, str) and bool(_PLAIN.fullmatch(value)) and value.lower() not in _YAML_WORDS


def _as_yaml(value: Any) -> str:
    match value:
        case str():
            return _quoted(_INTERPOLATION.sub(r"\1\1\\${", value))
        case list() | tuple():
            return f"[{','.join(map(_as_yaml, value))}]"
        case dict():
            return "{" + ", ".join(f"{_quoted(key)}: {_as_yaml(inner)}" for key, inner in value.items()) + "}"
        case bool():
            return str(value).lower()
        case int():
            return str(value)
        case float() if not math.isfinite(value):
            return str(value).replace("inf", ".inf").replace("nan", ".nan")
        case _:
            return json.dumps(value)


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', width=math.inf).rstrip("\n")
