"""Read a command line that starts MaxText's pre-training, as the recipe keys that would start the same."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from benchmarks.errors import InputError
from benchmarks.spec.limits import check_size
from benchmarks.spec.secrets_in_text import PLACEHOLDER_START
from benchmarks.trainers.maxtext import args
from benchmarks.trainers.maxtext.options import MODULE
from xla_flags.shell.values import GAP

_MODULE = re.compile(r"(src\.)?(MaxText\.train|maxtext\.trainers\.pre_train\.train)")
_SCRIPT = re.compile(r"(\./)?(src/)?(MaxText/train|maxtext/trainers/pre_train/train)\.py")
_BASE_CONFIG = re.compile(r"(\./)?(src/)?(MaxText|maxtext)/configs/+base\.yml")
_PYTHON = re.compile(rf"(.*/)?python[\d.]*|{GAP.pattern}")
_OWN_KEYS = {"run_name": "name", "base_output_directory": "output_dir"}
"""Each trial gets its own value for these params, from these keys of the recipe."""


class _ValueLoader(yaml.SafeLoader):
    """MaxText reads its arguments with OmegaConf 2.3. That is YAML 1.1, where 1e-4 is a number and a date is text."""


_ValueLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(_\d+)*(\.[\d_]*)?[eE][-+]?\d+$"), list("-+0123456789")
)
_ValueLoader.add_constructor("tag:yaml.org,2002:timestamp", _ValueLoader.yaml_constructors["tag:yaml.org,2002:str"])


def keys_for(argv: Sequence[str], env: Mapping[str, str]) -> dict[str, Any] | None:
    """Return None for another program. Raises InputError if the keys could not say just what the argv does."""
    python, *arguments = argv
    keys: dict[str, Any] = {}
    if arguments[:1] == ["-u"]:
        keys["env"] = {"PYTHONUNBUFFERED": "1"}
        del arguments[0]
    is_module = len(arguments) > 1 and arguments[0] == "-m" and _MODULE.fullmatch(arguments[1])
    is_script = arguments and _SCRIPT.fullmatch(arguments[0])
    if not (_PYTHON.fullmatch(python) and (is_module or is_script)):
        if _PYTHON.fullmatch(python) and arguments and re.fullmatch(rf".*/{_SCRIPT.pattern}", arguments[0]):
            raise InputError(f"MaxText is started by a path in another folder. Start it with -m {MODULE}")
        if any(_MODULE.fullmatch(word) or _SCRIPT.fullmatch(word) for word in argv[1:]) and "python" in " ".join(argv):
            raise InputError("MaxText is started through another program, or with options for Python")
        return None

    if python not in ("python", "python3"):
        keys["python"] = python
    section = {}
    if is_module and arguments[1] != MODULE:
        section["module"] = arguments[1]
    del arguments[: 2 if is_module else 1]
    if arguments and arguments[0].endswith((".yml", ".yaml")) and "=" not in arguments[0]:
        config = arguments.pop(0)
        if not _BASE_CONFIG.fullmatch(config):
            section["base_config"] = config
    if section:
        keys["maxtext"] = section
    # MaxText also takes a param from the variable M_NAME, and refuses one that is given in both ways.
    for name in ("steps", *_OWN_KEYS):
        variable = f"M_{name.upper()}"
        if variable in env:
            arguments.insert(0, f"{name}={env[variable]}")
            keys.setdefault("env", {})[variable] = None
    return keys | _keys_of_params(arguments)


def _keys_of_params(arguments: Sequence[str]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    params = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        if not equals:
            raise InputError(f"MaxText's argument {argument[:60]!r} is not of the form name=value")
        if name in _OWN_KEYS:
            keys[_OWN_KEYS[name]] = text
        else:
            params[name] = _value(name, text)  # As in MaxText, the last of several values wins.
    if any(args.problems({GAP.sub("x", name): value for name, value in params.items()})):
        raise InputError("one of MaxText's arguments is no param that a recipe can hold")
    steps = params.pop("steps", None)
    if isinstance(steps, str) or (type(steps) is int and steps > 0):
        keys["steps"] = steps
    return {**keys, "params": params}


def _value(name: str, text: str) -> Any:
    if GAP.search(text) or PLACEHOLDER_START in text or not text:
        return text
    if "${" in text or text.startswith("~/"):
        raise InputError(f"the value of {name} is worked out only when MaxText starts")
    try:
        value = yaml.load(text, Loader=_ValueLoader)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"MaxText could not read the value of {name}") from None
    if value is None:
        return "none"  # In a recipe, null takes a param away. MaxText turns this word into None.
    check_size(value, name)
    if not _fits_a_recipe(value):
        raise InputError(f"a recipe cannot hold the value of {name}")
    return value


def _fits_a_recipe(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_fits_a_recipe, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and _fits_a_recipe(inner) for key, inner in value.items())
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int)
